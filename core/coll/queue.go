package coll

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/fifo"
	"github.com/methane/methane/internal/trace"
)

// A communicator runs one collective at a time, in the order in which they were started.
//
// A collective that finds nothing else going on takes the turn at the gate, in one atomic step
// that also keeps the communicator from being released. Any other takes an ordinary hold and
// joins the queue. A goroutine works through that: it runs the nonblocking collectives, and hands
// the turn to a blocking one.

type queue struct {
	foundGate atomic.Pointer[gate] // see Comm.gate

	mu      sync.Mutex
	waiting fifo.Queue[entry]
}

// An entry is a nonblocking collective, or a blocking one. That takes the turn by sending on
// wake, and closes wake if it gives up first.
type entry struct {
	name string
	work func(*Call) error
	task ch4.Task
	wake chan struct{}
}

// A gate says who has the turn. It lives in the communicator's hook, where the device can shut it.
type gate struct{ atomic.Uint32 }

// The bits of a gate.
const (
	taken    = 1 << iota // somebody has the turn
	unheld               // and has come through the gate, without a hold
	blocking             // a blocking collective has the turn, or waits for it
	queued               // the queue is not empty
	shut                 // closed or revoked; the device has taken a hold for whoever had none

	inline = taken | unheld // those of a nonblocking collective that its caller runs
)

func (g *gate) enter(bits uint32) bool { return g.CompareAndSwap(0, bits) }

func (g *gate) Shut() (hold bool) { return g.Or(shut)&(shut|unheld) == unheld }

func (c *Comm) gate() (g *gate) {
	if g = c.foundGate.Load(); g != nil {
		return g
	}
	return c.findGate()
}

func (c *Comm) findGate() *gate {
	withHook(c.Comm, func(h *hook, _ ch4.Locked) { c.foundGate.Store(&h.gate) })
	return c.foundGate.Load()
}

// run runs a blocking collective in its turn: f, or without one, what a describes.
func (c *Comm) run(ctx context.Context, name string, a *Args, f func(*Call) error) error {
	if trace.Wanted(ctx) {
		defer trace.Begin(c.traced(name, a)).End()
		if f != nil { // which may make calls that are otherwise the program's
			ctx = trace.Within(ctx)
		}
	}
	bits := uint32(taken | unheld | blocking)
	if ctx.Err() != nil || !c.gate().enter(bits) && !c.enterSoon(bits) {
		if err := c.Hold(ch4.Collective); err != nil {
			return err
		}
		defer c.Release()
		if err := c.waitInQueue(ctx, name); err != nil {
			return err
		}
		bits = taken | blocking
	}
	o := c.operation()
	o.open(ctx, name)
	defer c.leave(bits)
	switch {
	case f != nil:
		return o.close(f(c.call))
	case c.wantsCheck:
		return o.close(c.work(a)(c.call))
	}
	return o.close(o.do(a))
}

// enterSoon polls for a moment, in case a suspended collective has the turn and is about to end.
func (c *Comm) enterSoon(bits uint32) bool {
	for b := c.Device().Backoff(); c.gate().Load() == inline && b.Wait(); {
		c.Device().Progress()
	}
	return c.gate().enter(bits)
}

// leave passes on the turn of a caller that has set the given bits of the gate.
func (c *Comm) leave(bits uint32) {
	c.call.operation.abandon()
	g := c.foundGate.Load()
	if g.CompareAndSwap(bits, 0) {
		return
	}
	before := g.And(^bits | taken)
	if before&shut != 0 && before&unheld != 0 {
		c.Release()
	}
	go c.serve()
}

var errConcurrent = fault.Concurrent.Errorf(
	"another goroutine is in a blocking collective on this communicator")

// waitInQueue gets the turn for a blocking collective, or revokes c.
func (c *Comm) waitInQueue(ctx context.Context, name string) error {
	err := ctx.Err()
	if err == nil && c.gate().Or(blocking)&blocking != 0 {
		err = errConcurrent
	}
	if err == nil {
		wake := make(chan struct{})
		c.enqueue(entry{wake: wake})
		c.Device().WakeBackground() // for a suspended collective
		select {
		case wake <- struct{}{}:
			return nil
		case <-ctx.Done():
			err = ctx.Err()
			defer close(wake) // once c is revoked
		}
	}
	c.RevokeAfter(name, err)
	return err
}

// Start is the nonblocking form of Run. f runs on another goroutine.
func (c *Comm) Start(name string, f func(*Call) error) ch4.Request {
	if err := c.Hold(ch4.Collective); err != nil {
		return c.Fail(name, err)
	}
	task, request := c.StartTask(name)
	c.enqueue(entry{name: name, work: f, task: task})
	return request
}

func (c *Comm) enqueue(e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting.Push(e)
	if c.gate().Or(taken|queued)&taken == 0 {
		go c.serve()
	}
}

var noStatus = ch4.Status{Source: ch4.ProcNull, Tag: ch4.AnyTag}

// serve has the turn, and works through the queue.
func (c *Comm) serve() {
	o := c.operation()
	for next, ok := c.dequeue(); ok; {
		if next.wake != nil {
			if _, waits := <-next.wake; waits {
				return
			}
			// Those behind it would pair up with the wrong collectives of the other ranks.
			o.failure = c.Revoked()
			next, ok = c.dequeue()
			continue
		}
		o.open(context.Background(), next.name)
		err := o.close(next.work(c.call))
		c.Release()
		// With the turn given up first, a blocking collective that follows the wait need not queue.
		done := next.task
		next, ok = c.dequeue()
		done.End(noStatus, err)
	}
}

// dequeue takes the head of the queue, or gives up the turn if there is none.
func (c *Comm) dequeue() (head entry, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.waiting.Len() {
	case 0:
		c.gate().And(^uint32(taken))
		return head, false
	case 1:
		c.gate().And(^uint32(queued))
	}
	return c.waiting.Pop(), true
}
