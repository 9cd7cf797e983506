package rma

import (
	"context"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/spin"
)

// A control is the locks of one part of a direct window. Every counter in it only grows,
// so that a rank can sleep on it.
type control struct {
	// The latch keeps updates apart. It is a count of releases, then the holder's rank plus 1.
	latch  atomic.Uint64
	anyHot atomic.Bool // set under the latch
	_      [2*line - 16]byte

	// MPI's lock is granted in the order of tickets. An exclusive holder waits until all
	// before it have left, and a shared one until all before it have let it pass: the
	// exclusive ones by leaving, and the shared ones by entering.
	tickets, passed, left atomic.Uint64
	writer                uint64 // the exclusive holder's rank plus 1, or 0; only the holder stores to it
	_                     [2*line - 32]byte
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
	spin.Edge()
	return taken
}

func (w *Window) unlatch(c *control) { w.region.Publish(&c.latch, (c.latch.Load()|holderMask)+1) }

// acquire takes MPI's lock on a part. A ticket cannot be given back, so a failure revokes
// the window.
func (w *Window) acquire(ctx context.Context, c *control, lock grant) error {
	ticket, gate := c.tickets.Add(1)-1, &c.passed
	if lock == exclusive {
		gate = &c.left
	}
	for seen := gate.Load(); seen < ticket; seen = gate.Load() {
		// A writer that is named after the gate was read has yet to advance it.
		holder := int(atomic.LoadUint64(&c.writer)) - 1
		if holder < 0 {
			holder = ch4.AnySource
		}
		if err := w.region.Await(ctx, gate, seen+1, holder); err != nil {
			w.comm.RevokeAfter("lock", err)
			return err
		}
	}
	spin.Edge()
	if lock == exclusive {
		c.writer = uint64(w.me + 1)
	} else {
		c.passed.Add(1)
		w.region.Wake()
	}
	return nil
}

func (w *Window) relinquish(c *control, lock grant) {
	spin.Edge()
	if lock == exclusive {
		c.writer = 0
		c.passed.Add(1)
	}
	c.left.Add(1)
	w.region.Wake()
}
