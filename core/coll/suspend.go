package coll

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/tune"
)

// A nonblocking collective of one round needs no goroutine. It is tried, and if it would have to
// wait, it keeps the turn and has the device watch the missing flag. The poll that finds the flag
// tries it again. When it ends, any like it at the head of the queue are tried in the same way.

// suspended is a collective of one round that has the turn, and waits for a flag.
type suspended struct {
	args   Args
	task   ch4.Task
	watch  ch4.Request
	bits   uint32 // that it has set in the gate
	held   bool   // it has a hold on the communicator
	resume func() // Comm.resume, bound once so that it allocates nothing
}

// takesOneRound reports whether a is valid, and is one round on the shared collective buffer.
func (o *operation) takesOneRound(a *Args) bool {
	l, s, kind := &o.local, o.shapeOf(a), a.Kind
	if !o.ready || o.failure != nil || l.buffer.Lost() || kind.has(varied|neighbor) || a.callsProgram() ||
		a.validate(o.Comm, s) != nil || a.Dst.Layout != nil || a.Src.Layout != nil {
		return false
	}
	posts := s.length
	if kind.has(srcEach) {
		posts *= l.Size
	}
	if kind == Exscan {
		kind = Scan
	}
	return posts <= tune.CollDataBuffer/2 && choose(kind, s.length, l.Size*s.length, a.Op, &l.layout) == shmFlat
}

// beginOneRound has come through the gate. It posts before all else, as the other ranks may be waiting.
func (c *Comm) beginOneRound(a *Args) (request ch4.Request) {
	o, name := c.operation(), a.Kind.String()
	wait, blocked := o.tryFirst(a)
	if !blocked {
		err := o.close(o.Err)
		c.leave(inline)
		return c.ended(name, err)
	}
	s := &o.suspended
	s.task, request = c.StartTask(name)
	s.args, s.bits = *a, inline
	s.held = o.Persistent && c.Hold(ch4.Collective) == nil // the device does not know its gate
	c.suspend(wait)
	return request
}

// tryFirst starts a collective for which takesOneRound has just held.
func (o *operation) tryFirst(a *Args) (_ ch4.CounterWait, blocked bool) {
	o.open(context.Background(), a.Kind.String())
	o.adopt(a, o.shapeOf(a))
	o.remember(o.shapeOf(a))
	return o.try(a)
}

func (o *operation) try(a *Args) (_ ch4.CounterWait, blocked bool) {
	return o.local.buffer.Try(func() { o.doRegular(a.Kind, a.Dst.Bytes(), a.Src.Bytes(), a) })
}

func (c *Comm) suspend(wait ch4.CounterWait) {
	s := &c.operation().suspended
	if s.resume == nil {
		s.resume = c.resume
	}
	c.WatchCounter(wait, &s.watch, s.resume)
}

// resume follows the end of the watch.
func (c *Comm) resume() {
	o := c.operation()
	s := &o.suspended
	_, err := s.watch.Wait(context.Background())
	o.Fail(err)
	var wait ch4.CounterWait
	blocked := false
	if o.Err == nil {
		wait, blocked = o.try(&s.args)
	}
	for !blocked {
		if !c.endSuspended() {
			return
		}
		wait, blocked = o.tryFirst(&s.args)
	}
	c.suspend(wait)
}

// endSuspended passes the turn on, and reports whether another collective of one round has taken
// this one's place.
func (c *Comm) endSuspended() (another bool) {
	o := c.operation()
	s := &o.suspended
	task, err := s.task, o.close(o.Err)
	s.task, s.args = ch4.Task{}, Args{}
	if s.held {
		c.Release()
	}
	// The turn goes first, so that a collective that follows the wait need not queue.
	if !c.gate().CompareAndSwap(s.bits, 0) {
		c.leaveToQueue(s.bits)
		another = c.keepTurn() && c.succeed()
	}
	task.End(noStatus, err)
	return another
}

// succeed makes the head of the queue the suspended collective if it can be, or else offers the turn.
func (c *Comm) succeed() bool {
	o := c.operation()
	var e entry
	if !c.head(&e).runsAnywhere() || !o.takesOneRound(&e.args) {
		c.offerTurn()
		return false
	}
	s := &o.suspended
	s.task, s.args, s.bits, s.held = e.task, e.args, taken, true
	c.dequeue(&e)
	return true
}
