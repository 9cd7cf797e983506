package ch4

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/methane/methane/internal/spin"
)

// Processes that share memory signal through counters in it. A waiter spins briefly, then
// polls as for a receive, and then sleeps. A writer that sees sleepers calls Wake.

// Sleepers are counts in shared memory of the waiters that sleep: those of all processes,
// and those of this one.
type Sleepers struct{ All, Own *atomic.Int32 }

// SpinOnCounter reports whether a counter has reached want after a short wait, which is not
// worth the lock, nor a look at the transports.
func (d *Device) SpinOnCounter(counter *atomic.Uint64, want uint64) bool {
	tries, pass := 256, spin.Pause
	switch {
	case d.sharesP():
		return false
	case d.crowded.Load():
		tries, pass = 32, spin.YieldCore
	case d.sharesCore.Load():
		tries = 16 // enough for a peer that has moved away since
	}
	for range tries {
		pass()
		if counter.Load() >= want {
			return true
		}
	}
	return false
}

// AwaitCounter returns when a counter has reached want. It fails as would a receive under tag
// from the member that is to advance the counter.
func (c *Comm) AwaitCounter(ctx context.Context, counter *atomic.Uint64, want uint64, from int, tag Tag, s *Sleepers) error {
	d := c.dev
	d.lock()
	defer d.unlock()
	o := c.newOp(opAwait, from, tag)
	o.extras().word, o.extra.want, o.extra.region = counter, want, s
	p, err := c.route(from, tag, true)
	if p != nil {
		o.dependOn(p)
	}
	if err == nil {
		err = c.checkSenders(o)
	}
	if err != nil {
		o.abort(err)
	}
	d.armWatchdog()
	_, err = o.finish(ctx)
	return err
}

// Wake has a member's sleepers look at their counters again.
func (c *Comm) Wake(member int) {
	c.dev.lock()
	defer c.dev.unlock()
	switch p := c.reachable(member); {
	case c.dev.closing:
	case member == c.me:
		c.dev.checkAwaits()
	case p != nil:
		p.tell(packetNudge, 0, 0, 0, "")
	}
}

// LocalSize returns how many ranks of this job are on this host.
func (d *Device) LocalSize() int { return d.cfg.LocalSize }

func (o *op) reached() bool { return o.extra.word.Load() >= o.extra.want }

// sleep asks for wake-ups. A writer stores and then looks for sleepers, so looking at the
// counter once more afterwards closes the gap.
func (s *Sleepers) sleep(o *op) {
	s.Own.Add(1)
	s.All.Add(1)
	o.dev.awaits = append(o.dev.awaits, o)
	o.dev.checkAwaits()
}

func (s *Sleepers) wakeUp(o *op) {
	s.All.Add(-1)
	s.Own.Add(-1)
	o.dev.awaits = slices.DeleteFunc(o.dev.awaits, func(other *op) bool { return other == o })
}

func (d *Device) checkAwaits() {
	for _, o := range d.awaits {
		if o.state != opDone && o.reached() {
			o.complete(nil)
		}
	}
}
