// Package shmmod is the transport between processes on one host, in pure Go.
//
// Each link is a pair of rings (ring.go). A rank polls only the rings that were
// used lately; the writer of any other rings its bell (bell.go), so idle peers add
// nothing to a poll. Large buffers go straight from one address space to the
// other, with both processes copying (transfer.go).
package shmmod

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/methane/methane/netmod"
)

const (
	// Every sweepPolls polls, rings that stayed empty are left to the bell.
	sweepPolls = 4096
	// So few rings are cheaper to poll than to ring for.
	alwaysWatched = 4
	// How often to look whether a closed link's peer has finished its last copy, or died.
	drainNap = time.Millisecond
)

// A Transport is one rank's end of all its shared-memory links.
type Transport struct {
	watched []*link
	moving  []*link // with transfers under way
	starved []*link // refused a Reserve or a Recv
	polls   uint
	turn    int // where in watched the next poll starts
	armed   bool
	sleeps  uint64

	bell     bell
	bellPage *os.File
	byBit    [bellBits][]*link
	sized    [len(geometries)]int // how many links have each geometry
	made     int
	memory   localMemory

	// Lock, if it is set, is what serialises the calls on the transport. NewLink and Connect
	// release it while they allocate and map memory, which can take a millisecond.
	Lock    sync.Locker
	linking sync.Mutex
}

// Open returns a transport without links.
func Open() (*Transport, error) {
	b, page, err := newBell()
	if err != nil {
		return nil, err
	}
	return &Transport{bell: b, bellPage: page, memory: newLocalMemory()}, nil
}

// Name implements [netmod.Transport].
func (*Transport) Name() string { return "shm" }

// Fd implements [netmod.Transport].
func (t *Transport) Fd() int { return t.bell.event }

// Poll implements [netmod.Transport].
func (t *Transport) Poll() bool {
	if t.armed {
		t.setArmed(false)
	}
	if t.bell.rung.Load() != 0 {
		t.answerBell()
	}
	happened := false
	for n := len(t.watched); n > 0 && len(t.watched) > 0; n-- { // a sink may close links
		// Taking turns keeps one busy peer from starving the others.
		if t.turn++; t.turn >= len(t.watched) {
			t.turn = 0
		}
		l := t.watched[t.turn]
		if c, _ := l.in.peek(); c != nil {
			happened, l.delivering = true, true
			more := l.deliver()
			if l.delivering = false; l.closed {
				l.unmapIfUnused()
			}
			if !more {
				return true
			}
		}
	}
	if len(t.moving) > 0 && t.move() {
		happened = true
	}
	if t.polls++; t.polls%sweepPolls == 0 && len(t.watched) > alwaysWatched {
		t.sweep()
	}
	return happened
}

func (t *Transport) answerBell() {
	rung := t.bell.rung.Swap(0)
	for bit := 0; rung != 0; bit, rung = bit+1, rung>>1 {
		if rung&1 == 0 {
			continue
		}
		for _, l := range t.byBit[bit] {
			if c, _ := l.in.peek(); c != nil && !l.watched && l.connected() {
				l.watch()
			}
		}
	}
}

func (t *Transport) sweep() {
	t.watched = slices.DeleteFunc(t.watched, func(l *link) bool {
		if l.in.cellsDone != l.swept {
			l.swept = l.in.cellsDone
			return false
		}
		l.in.header.unwatched.Store(1)
		if c, _ := l.in.peek(); c != nil { // its writer may have seen the old flag
			l.in.header.unwatched.Store(0)
			return false
		}
		l.watched = false
		return true
	})
}

func (t *Transport) setArmed(armed bool) {
	t.armed = armed
	var unwatched uint32
	var sleep uint64
	if armed {
		t.sleeps++
		unwatched, sleep = 1, t.sleeps
	}
	t.bell.asleep.Store(sleep)
	for _, l := range t.watched {
		l.in.header.unwatched.Store(unwatched)
	}
}

// Arm implements [netmod.Transport].
func (t *Transport) Arm() time.Duration {
	t.bell.silence()
	t.setArmed(true)
	// From here on every peer rings, so what is not seen below will wake us.
	if t.bell.rung.Load() != 0 {
		return 0
	}
	for _, l := range t.watched {
		if c, _ := l.in.peek(); c != nil {
			return 0
		}
	}
	starved := len(t.starved)
	if t.starved = slices.DeleteFunc(t.starved, (*link).relieved); len(t.starved) < starved {
		return 0
	}
	nap := netmod.Forever
	for _, l := range t.moving {
		if l.canMove() {
			return 0
		}
		if l.closed {
			nap = drainNap
		}
	}
	return nap
}

// Close implements [netmod.Transport]. It waits for the chunks that peers are copying.
func (t *Transport) Close() error {
	for _, links := range t.byBit {
		for _, l := range slices.Clone(links) {
			l.Close()
		}
	}
	for _, l := range t.moving {
		for i := range l.shares {
			l.shares[i].owner = &netmod.Transfer{Done: func(error) {}}
		}
	}
	for len(t.moving) > 0 {
		if !t.move() {
			time.Sleep(drainNap)
		}
	}
	t.bell.close()
	return t.bellPage.Close()
}
