// Package shmmod is the transport between processes on one host, in pure Go.
//
// A link is a pair of rings (ring.go, link.go), which its two ends set up by exchanging memfds
// (connect.go). A rank polls only the rings that were used lately. Whoever writes to another
// sets a bit in its doorbell (doorbell.go), so idle peers add nothing to a poll. Large buffers go
// straight from one address space to the other, with both processes copying (transfer.go, peer.go).
//
// The engine's lock guards a transport and its links. Copies between address spaces, and the
// system calls that map, unmap or collapse memory, run without it.
//
// The package also makes the shared memory of collectives and windows (segment.go) and of
// mpi.Alloc (heap.go). Those functions are safe from any goroutine.
package shmmod

import (
	"math/bits"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// An Engine is what drives a transport. Its lock is held during every call but Close.
type Engine interface {
	sync.Locker
	// Defer has work done soon without the lock, and followed by a poll.
	Defer(work func())
}

// noEngine serves a transport that one goroutine has to itself.
type noEngine struct{}

func (noEngine) Lock()             {}
func (noEngine) Unlock()           {}
func (noEngine) Defer(work func()) { work() }

// A Transport is one rank's end of all its shared-memory links.
type Transport struct {
	polled       []*link // whose rings each poll looks at
	transferring []*link // with transfers under way
	untilSweep   int     // polls until idle rings are left to the doorbell
	turn         int     // where in polled the last poll stopped
	armed        bool
	sleeps       uint64 // how often it has been armed

	engine  Engine
	copying bool   // copyJob has been deferred, and has not finished
	copyJob func() // copyBatches, bound once so that deferring it allocates nothing

	doorbell     doorbell
	doorbellFile *os.File
	byBit        [doorbellBits][]*link
	bySize       [len(ringSizes)]int // how many links have rings of each size
	linksMade    int
	linking      sync.Mutex // see withoutLock
	memory       memoryID   // of this process
	huge         hugePages
}

// Open returns a transport without links. If engine is nil, the transport does all its work in place.
func Open(engine Engine) (*Transport, error) {
	d, file, err := newDoorbell()
	if err != nil {
		return nil, err
	}
	if engine == nil {
		engine = noEngine{}
	}
	t := &Transport{engine: engine, doorbell: d, doorbellFile: file}
	t.huge.engine = engine
	t.memory = memoryID{
		PID:          int32(os.Getpid()),
		TokenAddress: uint64(mem.Address(mem.PointerTo(&t.memory.Token))),
		Token:        rand.Uint64(),
		Heap:         heapID,
	}
	t.copyJob = t.copyBatches
	return t, nil
}

// Name implements [netmod.Transport].
func (*Transport) Name() string { return "shm" }

// Fd implements [netmod.Transport].
func (t *Transport) Fd() int { return t.doorbell.event }

// Poll implements [netmod.Transport].
func (t *Transport) Poll() bool {
	if t.armed {
		t.setArmed(false)
	}
	if t.doorbell.rung.Load() != 0 {
		t.answerDoorbell()
	}
	happened := false
	for n := len(t.polled); n > 0 && len(t.polled) > 0; n-- { // a sink may close links
		// Taking turns keeps one busy peer from starving the others.
		t.turn++
		if t.turn >= len(t.polled) {
			t.turn = 0
		}
		if l := t.polled[t.turn]; l.in.hasPacket() {
			happened, l.delivering = true, true
			more := l.deliver()
			l.delivering = false
			l.releaseIfUnused()
			if !more {
				return true
			}
		}
	}
	if len(t.transferring) > 0 && t.advanceTransfers() {
		happened = true
	}
	t.untilSweep--
	if t.untilSweep < 0 {
		t.sweep()
	}
	return happened
}

// Watch implements [netmod.Watchable].
func (t *Transport) Watch(words []netmod.Word) ([]netmod.Word, bool) {
	for _, l := range t.polled {
		at := l.in.nextStamp()
		words = append(words, netmod.Word{At: at, Value: at.Load()})
		if l.in.hasPacket() {
			return words, false
		}
	}
	return append(words, netmod.Word{At: &t.doorbell.rung}), len(t.transferring) == 0 && !t.armed
}

// answerDoorbell starts to poll the rings whose writers have rung.
func (t *Transport) answerDoorbell() {
	for rung := t.doorbell.rung.Swap(0); rung != 0; rung &= rung - 1 {
		for _, l := range t.byBit[bits.TrailingZeros64(rung)] {
			if !l.polled && l.connected() && l.in.hasPacket() {
				l.startPolling()
			}
		}
	}
}

// sweep stops polling the rings that have stayed empty since the last sweep.
func (t *Transport) sweep() {
	t.untilSweep = tune.ShmIdlePolls - 1
	if len(t.polled) <= tune.ShmAlwaysPolled {
		return
	}
	t.polled = slices.DeleteFunc(t.polled, func(l *link) bool {
		if l.in.cellsDone != l.cellsAtSweep {
			l.cellsAtSweep = l.in.cellsDone
			return false
		}
		l.in.header.needsDoorbell.Store(1)
		if l.in.hasPacket() { // its writer may have seen the old flag
			l.in.header.needsDoorbell.Store(0)
			return false
		}
		l.polled = false
		return true
	})
}

// setArmed tells every peer whether this rank may be asleep, and so needs its doorbell rung.
func (t *Transport) setArmed(armed bool) {
	t.armed = armed
	var needsDoorbell uint32
	var sleep uint64
	if armed {
		t.sleeps++
		needsDoorbell, sleep = 1, t.sleeps
	}
	t.doorbell.asleep.Store(sleep)
	for _, l := range t.polled {
		l.in.header.needsDoorbell.Store(needsDoorbell)
	}
}

// Arm implements [netmod.Transport].
func (t *Transport) Arm() time.Duration {
	t.doorbell.drain()
	t.setArmed(true)
	// From here on every peer rings, so what is not seen below will wake us.
	hasPacket := func(l *link) bool { return l.in.hasPacket() }
	if t.doorbell.rung.Load() != 0 || slices.ContainsFunc(t.polled, hasPacket) {
		return 0
	}
	for _, links := range &t.byBit {
		if slices.ContainsFunc(links, (*link).unblock) {
			return 0
		}
	}
	limit := netmod.Forever
	for _, l := range t.transferring {
		if !t.copying && l.canCopy() || !l.copying && l.canFinish() {
			return 0
		}
		if l.closed { // nothing rings when its peer dies
			limit = tune.ShmDrainInterval
		}
	}
	return limit
}

// Close implements [netmod.Transport]. The engine has finished all deferred work. Close waits for
// the chunks that peers are copying.
func (t *Transport) Close() error {
	t.engine = noEngine{}
	for _, links := range t.byBit {
		for _, l := range slices.Clone(links) {
			l.Close()
		}
	}
	for _, l := range t.transferring {
		for i := range l.transfers {
			l.transfers[i].owner = &netmod.Transfer{Done: func(error) {}}
		}
	}
	for len(t.transferring) > 0 {
		if !t.advanceTransfers() {
			time.Sleep(tune.ShmDrainInterval)
		}
	}
	t.doorbell.close()
	return t.doorbellFile.Close()
}
