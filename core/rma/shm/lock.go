package shm

import (
	"context"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A control block holds the two locks of one target, each on cache lines of its own. Every counter
// of the window lock only grows, so that a rank can sleep until one has reached a value.
type control struct {
	// The accumulate lock keeps updates apart, and is held only within one call. Its high bits
	// count releases, and its low bits are the holder's rank plus 1, or 0. A release wakes nobody,
	// which saves it a look for sleepers.
	updates        atomic.Uint64
	hasAtomicLines atomic.Bool // set under the accumulate lock
	_              [2*line - 16]byte

	// The window lock, that of MPI_Win_lock, is a reader-writer ticket lock. An exclusive locker
	// may enter when all before it have left. A shared one may enter when all before it have let it
	// pass, which an exclusive holder does by leaving, and a shared one by entering.
	tickets, passed, left atomic.Uint64
	_                     [2*line - 24]byte
}

const holderMask = 1<<16 - 1

// MaxRanks is the most ranks that the accumulate lock can tell apart.
const MaxRanks = holderMask

func (t *Target) lockUpdates(ctx context.Context) error {
	for {
		seen := t.control.updates.Load()
		if t.tryLockUpdates(seen) {
			return nil
		}
		holder := int(seen&holderMask) - 1
		if holder < 0 {
			continue
		}
		released := func() bool { return t.control.updates.Load() != seen }
		if err := t.comm.AwaitStep(ctx, holder, released); err != nil {
			return err
		}
	}
}

func (t *Target) tryLockUpdates(seen uint64) bool {
	taken := seen&holderMask == 0 && t.control.updates.CompareAndSwap(seen, seen|uint64(t.me+1))
	mem.Edge()
	return taken
}

func (t *Target) unlockUpdates() {
	mem.Edge()
	t.control.updates.Store((t.control.updates.Load() | holderMask) + 1)
	mem.FenceAfterAtomic() // which spares a flush its own
}

// A lockState says how far one origin has got with the window lock of one target. It is
// ticket<<stepBits | step, and only grows.
//
// The control block's counters say that a rank must wait, and the lock states say for whom, so
// that only the death of that rank fails the wait. A rank that dies with an unused ticket leaves the
// counters behind for good, and from then on the lock states alone decide who enters.
type lockState uint64

// The steps. In the first two, the ticket is the least that the rank can draw next.
const (
	idle lockState = iota
	drawing
	waitsShared
	waitsExclusive
	holdsShared
	holdsExclusive

	stepBits = 3
)

func (s lockState) step() lockState { return s & (1<<stepBits - 1) }
func (s lockState) ticket() uint64  { return uint64(s >> stepBits) }
func (s lockState) waits() bool {
	return s.step() == waitsShared || s.step() == waitsExclusive
}
func (s lockState) exclusive() bool {
	return s.step() == waitsExclusive || s.step() == holdsExclusive
}

// released returns the state of a rank that has finished with this ticket.
func (s lockState) released() uint64 { return (s.ticket() + 1) << stepBits }

func (t *Target) stateOf(origin int) *atomic.Uint64 { return &t.lockStates[origin][t.rank] }

// Lock takes the window lock.
func (t *Target) Lock(ctx context.Context, exclusive bool) error {
	c, mine := t.control, t.stateOf(t.me)
	mem.StoreRelease64(mine, mine.Load()+uint64(drawing))
	ticket := c.tickets.Add(1) - 1
	counter, waits, holds := &c.passed, waitsShared, holdsShared
	if exclusive {
		counter, waits, holds = &c.left, waitsExclusive, holdsExclusive
	}
	drawn := lockState(ticket << stepBits)
	if counter.Load() >= ticket {
		mem.StoreRelease64(mine, uint64(drawn|holds))
	} else if err := t.awaitTurn(ctx, counter, drawn|waits, drawn|holds); err != nil {
		t.region.Publish(mine, drawn.released())
		return t.fail("lock", err)
	}
	mem.Edge()
	if !exclusive {
		c.passed.Add(1)
		t.region.Wake()
	}
	return nil
}

var errPassedOver = fault.Transport.Errorf("a rank that cannot reach this one has taken its turn at the lock")

// awaitTurn waits for each conflicting rank ahead of this one, until there is none or the counter
// has reached this rank's ticket.
func (t *Target) awaitTurn(
	ctx context.Context, counter *atomic.Uint64, waiting, holding lockState,
) error {
	mine := t.stateOf(t.me)
	t.region.Publish(mine, uint64(waiting))
	for counter.Load() < waiting.ticket() {
		rank, theirs := t.predecessor(waiting)
		if rank < 0 {
			break
		}
		state, want := t.stateOf(rank), theirs.released()
		if theirs.step() == drawing {
			want = uint64(theirs) + 1
		}
		switch err := t.region.Await(ctx, state, want, rank); {
		case err == nil:
		case !ch4.IsGone(err):
			return err
		case theirs.waits():
			// A waiter has touched nothing, so it can be skipped. Should it be alive after all, its
			// own compare-and-swap below fails, and keeps it out.
			state.CompareAndSwap(uint64(theirs), theirs.released())
			t.region.Wake()
		case state.Load() == uint64(theirs): // it has died with the lock
			return err
		}
	}
	if !mine.CompareAndSwap(uint64(waiting), uint64(holding)) {
		return errPassedOver
	}
	return nil
}

// predecessor returns the last rank before a waiter that conflicts with it, or else one whose
// ticket is not known yet, or else -1.
func (t *Target) predecessor(waiter lockState) (last int, at lockState) {
	last = -1
	for rank := range t.lockStates {
		s := lockState(t.stateOf(rank).Load())
		conflicts := s.exclusive() || waiter.exclusive()
		switch {
		case s.step() == idle || s.ticket() >= waiter.ticket():
		case s.step() == drawing && last < 0,
			s.step() != drawing && conflicts && (s > at || at.step() == drawing):
			last, at = rank, s
		}
	}
	return last, at
}

// Unlock releases the window lock.
func (t *Target) Unlock() {
	mine := t.stateOf(t.me)
	held := lockState(mine.Load())
	mem.Edge()
	mem.StoreRelease64(mine, held.released())
	if held.exclusive() {
		t.control.passed.Add(1)
	}
	t.control.left.Add(1)
	t.region.Wake()
}
