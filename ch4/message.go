package ch4

import (
	"math/bits"
	"runtime"
	"time"

	"github.com/methane/methane/datatype"
)

// An arrival describes a message as its first packet does.
type arrival struct {
	envelope  envelope
	signature datatype.Signature
	size      int
	sender    opID   // of a rendezvous; 0 if the data came along
	key       uint64 // of the sender's exposed buffer
	exposed   bool
	small     bool   // the offer is of a message that would have been eager, given credit
	fetching  bool   // and its data has been pulled
	epoch     uint32 // of the connection that it came on
	peer      *peer
}

// A message is an arrival that is waiting for its receive.
type message struct {
	arrival
	data  []byte
	links [offerList + 1]messageLinks
}

// A message is in one of the matcher's lists for each wildness, and may be in the lender's.
const offerList = wildnesses

type messageLinks struct{ prev, next *message }

// A messagePool recycles messages with their storage. It keeps all that a flood has needed, up
// to the pool of credit: left to the collector, that would still be there during the next flood.
type messagePool struct {
	free         [sizeClasses]*message // linked by links[0].next
	idle, inUse  int                   // bytes
	sinceCollect int                   // bytes that it has dropped
	collected    chan struct{}         // closed when the last collection that it started has ended
}

const (
	// Storage comes in eight sizes for each power of two, so that it takes about what it is charged.
	classBits   = 3
	minStorage  = 16
	sizeClasses = (32 - classBits) << classBits // no packet is longer
	// So much may be idle however much is in use, and so much garbage may be left.
	poolSlack = 2 << 20
)

func sizeClass(n int) (class, capacity int) {
	last := max(n, minStorage) - 1
	shift := bits.Len(uint(last)) - classBits - 1
	return shift<<classBits + last>>shift&(1<<classBits-1), (last>>shift + 1) << shift
}

func (msg *message) footprint() int { return cap(msg.data) + messageOverhead }

func (p *messagePool) get(a *arrival, data []byte) *message {
	class, capacity := sizeClass(len(data))
	msg := p.pop(class)
	if msg == nil {
		p.makeRoom()
		msg = &message{data: make([]byte, 0, capacity)}
	}
	p.inUse += msg.footprint()
	msg.arrival, msg.data = *a, append(msg.data[:0], data...)
	return msg
}

// fill gives data to a message that came without.
func (p *messagePool) fill(msg *message, data []byte) {
	donor := p.get(&msg.arrival, data)
	msg.data, donor.data = donor.data, msg.data
	p.put(donor)
}

func (p *messagePool) put(msg *message) {
	p.inUse -= msg.footprint()
	if p.idle < creditPool+allWindows {
		class, _ := sizeClass(cap(msg.data))
		msg.peer, msg.links[0].next, p.free[class] = nil, p.free[class], msg
		p.idle += msg.footprint()
	}
}

func (p *messagePool) pop(class int) *message {
	msg := p.free[class]
	if msg != nil {
		p.free[class], msg.links[0].next = msg.links[0].next, nil
		p.idle -= msg.footprint()
	}
	return msg
}

// makeRoom drops idle messages, when a flood of one size follows a flood of another.
func (p *messagePool) makeRoom() {
	for class := 0; p.idle > poolSlack && p.idle+p.inUse > creditPool; {
		if msg := p.pop(class); msg != nil {
			p.sinceCollect += msg.footprint()
		} else {
			class++
		}
	}
	// Unasked, the collector would first let the heap double.
	if p.sinceCollect > poolSlack {
		p.sinceCollect = 0
		p.collect()
	}
}

// collect starts a collection. A flood makes garbage faster than that takes it away, so it first
// waits for the one before. One that takes long has a heap beside which this garbage is little.
func (p *messagePool) collect() {
	const longestWait = 20 * time.Millisecond
	if p.collected != nil {
		select {
		case <-p.collected:
		case <-time.After(longestWait):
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
