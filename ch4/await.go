package ch4

import (
	"context"
	"sync/atomic"
)

// Processes that share memory signal through counters in it. A waiter spins briefly, then
// polls as for a receive, and then sleeps. A writer that sees sleepers calls Wake.

// Sleepers are counts in shared memory of the waiters that sleep: those of all processes,
// and those of this one.
type Sleepers struct{ All, Own *atomic.Int32 }

// AwaitCounter returns when a counter has reached want. It fails as would a receive under tag
// from the member that is to advance the counter.
func (c *Comm) AwaitCounter(ctx context.Context, counter *atomic.Uint64, want uint64, from int, tag Tag, s *Sleepers) error {
	d := c.dev
	d.lock()
	defer d.unlock()
	o := c.newOp(opAwait, from, tag)
	o.extras().counter = counterWait{counter, want, s}
	p, err := c.route(from, tag, true)
	if p != nil {
		o.dependOn(p)
	}
	if err == nil {
		err = c.checkSenders(o)
	}
	if err == nil {
		d.armWatchdog()
		err = o.wait(ctx)
	}
	o.abort(err) // which is a success if the counter has got there
	_, err = o.collect()
	return err
}

// Wake has a member's sleepers look at their counters again.
func (c *Comm) Wake(member int) {
	c.dev.lock()
	defer c.dev.unlock()
	switch p := c.reachable(member); {
	case c.dev.closing:
	case member == c.me:
		c.dev.engine.Broadcast()
	case p != nil:
		p.sendControl(packetWake, 0, 0, 0, "")
	}
}

// LocalSize returns how many ranks of this job are on this host.
func (d *Device) LocalSize() int { return d.cfg.LocalSize }

// A counterWait is the [progress.Condition] of AwaitCounter.
type counterWait struct {
	counter  *atomic.Uint64
	want     uint64
	sleepers *Sleepers
}

func (w *counterWait) Holds() bool { return w.counter.Load() >= w.want }

func (w *counterWait) Sleeping(sleeping bool) {
	change := int32(-1)
	if sleeping {
		change = 1
	}
	w.sleepers.Own.Add(change)
	w.sleepers.All.Add(change)
}
