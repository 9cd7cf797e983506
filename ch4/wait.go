package ch4

import (
	"context"
	"slices"
	"time"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
)

// The goroutine that waits does the polling, so a message crosses no channel and no
// goroutine switch. One waiter at a time is the poller. The others park until their
// own op ends, or until the poller leaves and passes the role on. A poller that has
// spun in vain for long parks too, and the background goroutine sleeps for them all.

const (
	// After this the poller offers its core between polls, in case the peer needs it.
	selfishTime = 30 * time.Microsecond
	// Go preempts a goroutine after 10 ms. If that catches it in a call to C, the runtime's
	// monitor then wakes fifty times in a row. So an idle poller gives way of its own accord.
	giveWayEvery = 8 * time.Millisecond
	// The clock and the context are looked at once in this many polls.
	pollsPerCheck = 64
	// Or in this many, if each is a system call. The peer must yield in time to be noticed.
	slowPollsPerCheck = 4
)

type progress struct {
	cores
	polls     uint64
	poller    *waiter
	heirs     []*waiter // parked only because there is a poller
	handovers int       // how many have parked so, since the background goroutine last looked
	turning   int       // threads in takeTurns
	spare     []*waiter
	nobody    waiter        // marks an op that a blocking call will wait for next
	woke      bool          // a goroutine has become runnable
	waking    int           // so many have yet to come back to the device
	held      bool          // a link may be holding packets back
	awaits    []*op         // parked, and so in need of nudges
	due       queue[func()] // handlers whose requests have ended

	busy     bool // somebody has polled since the background goroutine last looked
	asleep   bool // that goroutine sleeps on the transports
	alarmSet time.Duration
	sitting  mem.RawSleeper
	sleeper  sleeper
}

// A waiter is a goroutine in await.
type waiter struct {
	ready  bool
	parked bool
	away   bool      // it is a thread that has yielded its core; see takeTurns
	op     *op       // nil if it waits for any of several
	region *Sleepers // of an await
	wake   chan struct{}

	since    time.Duration // it first parked, or 0
	question *question     // see inspect.go
}

func (d *Device) newWaiter() *waiter {
	last := len(d.spare) - 1
	if last < 0 {
		return &waiter{wake: make(chan struct{}, 1)}
	}
	w := d.spare[last]
	d.spare = d.spare[:last]
	return w
}

func (d *Device) freeWaiter(w *waiter) {
	w.ready, w.op, w.region, w.since = false, nil, nil, 0
	d.spare = append(d.spare, w)
}

// wake tells a waiter that what it waits for has happened.
func (d *Device) wake(w *waiter) {
	if w.away && !w.ready {
		d.waking++
	}
	w.ready = true
	if w.parked {
		d.unpark(w)
	}
}

func (d *Device) unpark(w *waiter) {
	w.parked, d.woke = false, true
	d.waking++
	w.wake <- struct{}{}
}

// expectsMore reports whether a send may be held back to share a packet. Goroutines that one
// packet has woken mostly answer in turn. The last of them to come back, or the poller,
// sends what is left.
func (d *Device) expectsMore() bool { return d.waking > 0 }

// sendHeld is for a goroutine that comes back from park, or stops being the poller.
func (d *Device) sendHeld() {
	if d.held && !d.expectsMore() && d.poller == nil {
		d.pollOnce()
	}
}

// await returns when w is ready, or with the context's error. An eager waiter is one that
// is still to have its turn at polling.
func (d *Device) await(ctx context.Context, w *waiter) (err error) {
	// Polling cannot speed up a task or a handshake, and would take a core from them.
	eager := w.op == nil || w.region != nil || w.op.kind != opTask && (w.op.peer == nil || w.op.peer.State() >= conn.Connected)
	for !w.ready && err == nil {
		switch {
		case eager && (d.poller != nil || d.turning > 0) && isThread(ctx):
			eager = false
			d.takeTurns(w)
		case eager && d.poller == nil:
			eager, err = false, d.spin(ctx, w)
		default:
			err = d.park(ctx, w, eager)
		}
	}
	if d.poller == nil && len(d.heirs) > 0 {
		d.passOn()
	}
	if w.ready {
		return nil
	}
	return err
}

// passOn wakes an heir to be the next poller.
func (d *Device) passOn() {
	for _, heir := range d.heirs {
		if !heir.parked {
			return // it is about to run, and will poll or pass on in its turn
		}
	}
	d.unpark(d.heirs[0])
}

// spin polls until w is ready or the wait has grown long.
func (d *Device) spin(ctx context.Context, w *waiter) (err error) {
	d.poller, d.woke = w, false
	var now, lastEvent time.Duration
	// A generous poller offers its core after each poll that finds nothing.
	active, generous := false, d.crowded.Load() || d.sharesCore.Load()
	for n := 1; ; n++ {
		for i := d.waking; i > 0 && d.held && d.expectsMore() && !isThread(ctx); i-- {
			d.giveWay() // to those whose packets can still join
		}
		happened := d.poll()
		if d.due.len() > 0 {
			d.runHandlers()
		}
		if w.region != nil && !w.ready && w.op.reached() {
			w.op.complete(nil)
		}
		if w.ready {
			break
		}
		// Traffic that only serves other goroutines is no reason to keep the role.
		active = active || happened && !d.woke
		if n%pollsPerCheck == 0 || generous || len(d.networks) > 0 && n%slowPollsPerCheck == 0 {
			now = spin.Clock()
			if active || lastEvent == 0 {
				active, lastEvent = false, now
			}
			if err = ctx.Err(); err != nil || now-lastEvent > tune.SpinTime {
				break
			}
			generous = d.crowded.Load() || d.sharesCore.Load() || now-lastEvent > selfishTime
		}
		switch {
		case (d.woke || d.turning > 0 || d.knocking.Load() > 0) && isThread(ctx):
			d.poller = nil
			d.takeTurns(w)
			return nil
		case d.woke || d.knocking.Load() > 0 || !happened && d.sharesP():
			d.giveWay()
		case happened:
		case now-d.gaveWay > giveWayEvery && !isThread(ctx):
			d.gaveWay = now
			d.giveWay()
		case generous:
			d.yieldCore(now)
		default:
			spin.Pause()
		}
		if w.ready {
			break
		}
	}
	d.poller = nil
	d.sendHeld() // what was left to the poller while it gave way
	return err
}

// park blocks until w is ready, or is made the poller if it is an heir.
func (d *Device) park(ctx context.Context, w *waiter, heir bool) (err error) {
	if w.region != nil {
		w.region.sleep(w.op)
		defer w.region.wakeUp(w.op)
		if w.ready {
			return nil
		}
	}
	if heir {
		d.heirs = append(d.heirs, w)
		d.handovers++
	} else if d.poller == nil && len(d.heirs) > 0 {
		d.passOn()
	} else if w.op == nil || w.op.kind != opTask {
		d.summon()
	}
	if w.parked = true; w.since == 0 {
		w.since = spin.Clock()
	}
	d.unlock()
	woken := false
	if done := ctx.Done(); done == nil { // a plain receive is half the cost of a select
		_, woken = <-w.wake
	} else {
		select {
		case _, woken = <-w.wake:
		case <-done:
			err = ctx.Err()
		}
	}
	d.lock()
	if !w.parked {
		if d.waking--; !woken {
			<-w.wake
		}
	}
	if w.parked = false; w.question != nil {
		w.answer()
	}
	if heir {
		i := slices.Index(d.heirs, w)
		d.heirs = slices.Delete(d.heirs, i, i+1)
	}
	d.sendHeld()
	return err
}

// announce tells the callers of until to look again.
func (d *Device) announce() {
	if d.changed != nil {
		close(d.changed)
		d.changed = nil
	}
}

// until waits for a condition on connections or communicators, while the background polls.
func (d *Device) until(ctx context.Context, done func() bool) error {
	for !done() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if d.changed == nil {
			d.changed = make(chan struct{})
		}
		changed := d.changed
		d.poll()
		d.summon()
		d.unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		d.lock()
	}
	return nil
}
