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
// the turn to a blocking one. It takes that goroutine a while to start, and it needs a core. So a
// caller that waits for a queued collective in the meantime claims the turn, and runs it itself.

type queue struct {
	foundGate atomic.Pointer[gate] // see Comm.gate

	mu      sync.Mutex
	waiting fifo.Queue[entry]

	unclaimed atomic.Bool // the turn is the queue's, and nobody works through that yet
	// Methods of the Comm, bound once so that they allocate nothing.
	bind       sync.Once
	claimBound func()
	helpBound  func(context.Context, ch4.Task)
}

// An entry is a nonblocking collective, or a blocking one. That takes the turn by sending on
// wake, and closes wake if it gives up first.
type entry struct {
	name string
	work func(*Call) error // or else it is what args describes
	args Args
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
		return o.close(c.checked(a)(c.call))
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
	if !c.foundGate.Load().CompareAndSwap(bits, 0) {
		c.leaveToQueue(bits)
		c.offerTurn()
	}
}

// leaveToQueue clears a caller's bits, but keeps the turn taken.
func (c *Comm) leaveToQueue(bits uint32) {
	g := c.foundGate.Load()
	before := g.And(^bits | taken)
	if before&shut != 0 && before&unheld != 0 {
		c.Release()
	}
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
		c.enqueue(&entry{wake: wake})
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
	return c.start(&entry{name: name, work: f})
}

func (c *Comm) start(e *entry) (request ch4.Request) {
	if err := c.Hold(ch4.Collective); err != nil {
		return c.Fail(e.name, err)
	}
	e.task, request = c.StartTask(e.name)
	if e.runsAnywhere() {
		c.bindMethods()
		e.task.Delegate(c.helpBound)
	}
	c.enqueue(e)
	return request
}

// runsAnywhere reports whether e runs none of the program's code, which may need a certain thread.
func (e *entry) runsAnywhere() bool {
	return e.wake == nil && e.work == nil && !e.args.callsProgram()
}

func (c *Comm) enqueue(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting.Push(*e)
	if c.gate().Or(taken|queued)&taken == 0 {
		c.offerTurn()
	}
}

var noStatus = ch4.Status{Source: ch4.ProcNull, Tag: ch4.AnyTag}

func (c *Comm) bindMethods() {
	c.bind.Do(func() { c.claimBound, c.helpBound = c.claim, c.help })
}

// offerTurn leaves the turn to a new goroutine, or to a waiter that comes sooner.
func (c *Comm) offerTurn() {
	c.bindMethods()
	c.unclaimed.Store(true)
	go c.claimBound()
}

// claim works through the queue, unless another has claimed the turn.
func (c *Comm) claim() {
	var e entry
	for more := c.unclaimed.Swap(false) && c.keepTurn(); more; {
		c.dequeue(&e)
		if e.wake == nil {
			more = c.runQueued(&e)
			continue
		}
		if _, waits := <-e.wake; waits {
			return
		}
		// Those behind it would pair up with the wrong collectives of the other ranks.
		c.operation().failure = c.Revoked()
		more = c.keepTurn()
	}
}

// help works through the queue as far as the task that the caller waits for, unless another has
// claimed the turn. A collective cannot be left half done, so if ctx can end, it runs only those
// that all ranks have begun.
func (c *Comm) help(ctx context.Context, awaited ch4.Task) {
	var e entry
	more := c.unclaimed.Swap(false) && c.keepTurn()
	for more && e.task != awaited && c.head(&e).runsAnywhere() && (ctx.Done() == nil || c.othersArrive(ctx)) {
		c.dequeue(&e)
		more = c.runQueued(&e)
	}
	if more {
		c.offerTurn()
	}
}

// runQueued runs a nonblocking collective in its turn, and reports whether it has kept the turn for another.
func (c *Comm) runQueued(e *entry) (more bool) {
	o := c.operation()
	o.open(context.Background(), e.name)
	var err error
	if e.work != nil {
		err = o.close(e.work(c.call))
	} else {
		err = o.close(o.do(&e.args))
	}
	e.args.returnLists()
	c.Release()
	// With the turn given up first, a blocking collective that follows the wait need not queue.
	more = c.keepTurn()
	e.task.End(noStatus, err)
	return more
}

// keepTurn gives up the turn if the queue is empty, and reports whether it is not.
func (c *Comm) keepTurn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting.Len() == 0 {
		c.gate().And(^uint32(taken))
	}
	return c.waiting.Len() > 0
}

// head copies the head of the queue to e, and returns that. It is for whoever has kept the turn.
func (c *Comm) head(e *entry) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	*e = *c.waiting.Front()
	return e
}

// dequeue is like head, but takes it.
func (c *Comm) dequeue(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiting.Len() == 1 {
		c.gate().And(^uint32(queued))
	}
	*e = c.waiting.Pop()
}
