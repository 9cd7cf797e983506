package rma

import (
	"context"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A control is the locks of one part of a direct window. Every counter in it only grows,
// so that a rank can sleep on it.
type control struct {
	// The latch keeps updates apart. It is a count of releases, then the holder's rank plus 1.
	latch  atomic.Uint64
	anyHot atomic.Bool // set under the latch
	_      [2*line - 16]byte

	// MPI's lock is granted in the order of tickets. An exclusive holder may enter when all
	// before it have left, and a shared one when all before it have let it pass: the
	// exclusive ones by leaving, and the shared ones by entering.
	tickets, passed, left atomic.Uint64
	_                     [2*line - 24]byte
}

const (
	holderMask     = 1<<16 - 1
	maxDirectRanks = holderMask
)

func (w *Window) latch(ctx context.Context, c *control) error {
	for {
		seen := c.latch.Load()
		if w.tryLatch(c, seen) {
			return nil
		}
		if holder := int(seen&holderMask) - 1; holder >= 0 {
			if err := w.region.Await(ctx, &c.latch, (seen|holderMask)+1, holder); err != nil {
				return err
			}
		}
	}
}

func (w *Window) tryLatch(c *control, seen uint64) bool {
	taken := seen&holderMask == 0 && c.latch.CompareAndSwap(seen, seen|uint64(w.me+1))
	mem.Edge()
	return taken
}

func (w *Window) unlatch(c *control) { w.region.Publish(&c.latch, (c.latch.Load()|holderMask)+1) }

// A stand says where one rank is with the lock of one part: ticket<<stepBits | step. It only
// grows. The counters of a control say that a rank must wait, and the stands say for whom, so
// that only that rank's death is a failure. A ticket that is never used leaves the counters
// behind for good, and then the stands alone decide.
type stand uint64

// The steps. In the first two, the ticket is the least that the rank can draw next.
const (
	idle stand = iota
	drawing
	waitsShared
	waitsExclusive
	holdsShared
	holdsExclusive

	stepBits = 3
)

func (s stand) step() stand    { return s & (1<<stepBits - 1) }
func (s stand) ticket() uint64 { return uint64(s >> stepBits) }
func (s stand) waits() bool    { return s.step() == waitsShared || s.step() == waitsExclusive }
func (s stand) exclusive() bool {
	return s.step() == waitsExclusive || s.step() == holdsExclusive
}

// over returns the stand of a rank that is done with this ticket.
func (s stand) over() uint64 { return (s.ticket() + 1) << stepBits }

// standWords returns the length of one rank's row of stands, which has cache lines of its own.
func standWords(ranks int) int { return roundUp(ranks, 2*line/wordBytes) }

// acquire takes MPI's lock on a rank's part.
func (w *Window) acquire(ctx context.Context, part int, lock grant) error {
	c, mine := w.targets[part].control, w.targets[part].stand
	mem.StoreRelease64(mine, mine.Load()+uint64(drawing))
	ticket := c.tickets.Add(1) - 1
	gate, waits, holds := &c.passed, waitsShared, holdsShared
	if lock == exclusive {
		gate, waits, holds = &c.left, waitsExclusive, holdsExclusive
	}
	drawn := stand(ticket << stepBits)
	if gate.Load() >= ticket {
		mem.StoreRelease64(mine, uint64(drawn|holds))
	} else if err := w.awaitTurn(ctx, part, gate, drawn|waits, drawn|holds); err != nil {
		w.region.Publish(mine, drawn.over())
		return w.fail("lock", err)
	}
	mem.Edge()
	if lock != exclusive {
		c.passed.Add(1)
		w.region.Wake()
	}
	return nil
}

var errPassedOver = fault.Transport.Errorf("a rank that cannot reach this one has taken its turn at the lock")

func (w *Window) awaitTurn(ctx context.Context, part int, gate *atomic.Uint64, waiting, holding stand) error {
	mine := w.targets[part].stand
	w.region.Publish(mine, uint64(waiting))
	for gate.Load() < waiting.ticket() {
		rank, theirs := w.ahead(part, waiting)
		if rank < 0 {
			break
		}
		word, want := &w.targets[rank].stands[part], theirs.over()
		if theirs.step() == drawing {
			want = uint64(theirs) + 1
		}
		switch err := w.region.Await(ctx, word, want, rank); {
		case err == nil:
		case !ch4.IsGone(err):
			return err
		case theirs.waits(): // it has touched nothing, and should it live, the swap keeps it out
			word.CompareAndSwap(uint64(theirs), theirs.over())
			w.region.Wake()
		case word.Load() == uint64(theirs):
			return err
		}
	}
	if !mine.CompareAndSwap(uint64(waiting), uint64(holding)) {
		return errPassedOver
	}
	return nil
}

// ahead returns the last rank before a waiter that conflicts with it, or else one whose ticket
// is not known yet, or else -1.
func (w *Window) ahead(part int, waiter stand) (last int, at stand) {
	last = -1
	for rank := range w.targets {
		switch s := stand(w.targets[rank].stands[part].Load()); {
		case s.step() == idle || s.ticket() >= waiter.ticket():
		case s.step() == drawing && last < 0,
			s.step() != drawing && (s.exclusive() || waiter.exclusive()) && (s > at || at.step() == drawing):
			last, at = rank, s
		}
	}
	return last, at
}

func (w *Window) relinquish(t *target, lock grant) {
	mem.Edge()
	mem.StoreRelease64(t.stand, stand(t.stand.Load()).over())
	if lock == exclusive {
		t.control.passed.Add(1)
	}
	t.control.left.Add(1)
	w.region.Wake()
}
