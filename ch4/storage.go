package ch4

import (
	"math/bits"
	"runtime"
	"time"

	"github.com/methane/methane/ch4/credit"
	"github.com/methane/methane/internal/tune"
)

// A messagePool recycles messages with their storage. It keeps all that a flood has needed, up
// to the pool of credit: left to the collector, that would still be there during the next flood.
type messagePool struct {
	free         [sizeClasses]*message // linked by nextFree
	idle, inUse  int                   // bytes
	sinceCollect int                   // bytes that it has dropped
	collected    chan struct{}         // closed when the last collection that it started has ended
}

const (
	// Storage comes in eight sizes for each power of two, so that it takes about what it is charged.
	classBits   = 3
	minStorage  = 16
	sizeClasses = (32 - classBits) << classBits // no packet is longer
)

func sizeClass(n int) (class, capacity int) {
	last := max(n, minStorage) - 1
	shift := bits.Len(uint(last)) - classBits - 1
	return shift<<classBits + last>>shift&(1<<classBits-1), (last>>shift + 1) << shift
}

func (msg *message) footprint() int { return cap(msg.data) + credit.Overhead }

func (p *messagePool) get(h *header, data []byte) *message {
	room := len(data)
	if h.kind == packetLongEager {
		room = h.size
	}
	class, capacity := sizeClass(room)
	msg := p.pop(class)
	if msg == nil {
		p.makeRoom()
		msg = &message{data: make([]byte, 0, capacity)}
	}
	p.inUse += msg.footprint()
	msg.header = *h
	msg.prefetching = false
	msg.data = append(msg.data[:0], data...)
	return msg
}

// fill gives data to a message that came without. It swaps storage with a message of the right size.
func (p *messagePool) fill(msg *message, data []byte) {
	donor := p.get(&msg.header, data)
	msg.data, donor.data = donor.data, msg.data
	p.put(donor)
}

func (p *messagePool) put(msg *message) {
	p.inUse -= msg.footprint()
	if p.idle < tune.CreditPool+tune.CreditWindows {
		class, _ := sizeClass(cap(msg.data))
		msg.peer = nil
		msg.nextFree = p.free[class]
		p.free[class] = msg
		p.idle += msg.footprint()
	}
}

func (p *messagePool) pop(class int) *message {
	msg := p.free[class]
	if msg != nil {
		p.free[class] = msg.nextFree
		msg.nextFree = nil
		p.idle -= msg.footprint()
	}
	return msg
}

// makeRoom drops idle messages, when a flood of one size follows a flood of another.
func (p *messagePool) makeRoom() {
	for class := 0; p.idle > tune.StorageSlack && p.idle+p.inUse > tune.CreditPool; {
		if msg := p.pop(class); msg != nil {
			p.sinceCollect += msg.footprint()
		} else {
			class++
		}
	}
	// Unasked, the collector would first let the heap double.
	if p.sinceCollect > tune.StorageSlack {
		p.sinceCollect = 0
		p.collect()
	}
}

// collect starts a collection. A flood makes garbage faster than that takes it away, so it first
// waits for the one before.
func (p *messagePool) collect() {
	if p.collected != nil {
		select {
		case <-p.collected:
		case <-time.After(tune.StorageCollectWait):
			return
		}
	}
	done := make(chan struct{})
	p.collected = done
	go func() {
		runtime.GC()
		close(done)
	}()
}
