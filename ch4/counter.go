package ch4

import (
	"context"
	"slices"
	"sync/atomic"
)

// Processes that share memory signal through counters in it. A waiter spins briefly, then
// polls as for a receive, and then sleeps. A writer that sees sleepers calls Wake.

// Sleepers are counts in shared memory of the waiters that sleep: those of all processes,
// and those of this one.
type Sleepers struct{ All, Own *atomic.Int32 }

// A CounterWait is a wait for a counter to reach a value. It fails as would a receive under Tag
// from the member that is to advance the counter.
type CounterWait struct {
	Counter  *atomic.Uint64
	Want     uint64
	From     int
	Tag      Tag
	Sleepers *Sleepers
}

// AwaitCounter returns when the counter has got there.
func (c *Comm) AwaitCounter(ctx context.Context, w CounterWait) error {
	c.dev.lock()
	defer c.dev.unlock()
	o := c.startAwait(w)
	if o.state != opDone {
		o.abort(o.wait(ctx)) // which is a success if the counter has got there
	}
	_, err := o.collect()
	return err
}

// WatchCounter starts an AwaitCounter, which any poll may complete, and stores its request in r. The
// handler is as for [Request.Then], but is called in any case, and perhaps before this returns.
func (c *Comm) WatchCounter(w CounterWait, r *Request, handler func()) {
	d := c.dev
	d.lock()
	defer d.unlock()
	o := c.startAwait(w)
	*r = o.request()
	if o.state == opDone {
		d.engine.Callback(handler)
		return
	}
	o.handler = handler
	o.markUrgent()
	d.watches = append(d.watches, o)
	d.engine.Disarm()
}

func (c *Comm) startAwait(w CounterWait) *op {
	o := c.newOp(opAwait, w.From, w.Tag)
	o.cold().counter = counterWait{counter: w.Counter, want: w.Want, sleepers: w.Sleepers}
	p, err := c.route(w.From, w.Tag, true)
	if p != nil {
		o.dependOn(p)
	}
	if err == nil {
		err = c.checkSenders(o)
	}
	if err != nil {
		o.abort(err)
	} else {
		c.dev.watchdog.arm()
	}
	return o
}

// pollWatches completes the watches whose counters have got there.
func (d *Device) pollWatches() (happened bool) {
	for i := len(d.watches) - 1; i >= 0; i-- {
		o := d.watches[i]
		o.counter.Sleeping(false)
		if o.counter.Holds() {
			o.complete(nil)
			happened = true
		}
	}
	return happened
}

// armWatches has the counters' writers wake this rank, and reports whether that was in time.
func (d *Device) armWatches() bool {
	for _, o := range d.watches {
		o.counter.Sleeping(true)
		if o.counter.Holds() {
			return false
		}
	}
	return true
}

// endWatch follows the completion of an await that has a handler.
func (o *op) endWatch() {
	o.counter.Sleeping(false)
	o.dev.watches = slices.DeleteFunc(o.dev.watches, func(other *op) bool { return other == o })
}

// A counterWait is the [progress.Condition] of an await.
type counterWait struct {
	counter  *atomic.Uint64
	want     uint64
	sleepers *Sleepers
	sleeping bool
}

func (w *counterWait) Holds() bool { return w.counter.Load() >= w.want }

func (w *counterWait) Sleeping(sleeping bool) {
	if sleeping == w.sleeping {
		return
	}
	w.sleeping = sleeping
	change := int32(-1)
	if sleeping {
		change = 1
	}
	w.sleepers.Own.Add(change)
	w.sleepers.All.Add(change)
}
