package coll

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
)

// A communicator runs one collective at a time, in the order in which they were started.
//
// A blocking collective that finds nothing else going on takes the turn at the gate, in one
// atomic step that also holds the communicator. Any other collective takes an ordinary hold and
// joins the queue, which bars the gate until it is empty again. A goroutine works through the
// queue: it runs the nonblocking collectives, and hands the turn to a blocking one.

type queue struct {
	foundGate atomic.Pointer[gate] // see Comm.gate

	mu      sync.Mutex
	waiting []entry
	serving bool // somebody from the queue has the turn
	blocked bool // a blocking collective is in the queue, or has got the turn from it
}

// An entry is a nonblocking collective, or a blocking one that waits for wake to be closed.
type entry struct {
	name string
	work func(*Call) error
	task ch4.Task
	wake chan struct{}
}

// A gate is the turn of a blocking collective. It lives in the communicator's hook, where the
// device can shut it.
type gate struct{ state atomic.Uint32 }

const (
	gateEntered = 1 << iota
	gateShut    // closed or revoked; whoever is inside has an ordinary hold since then
	gateBarred
)

// bar keeps others out until unbar, and reports whether somebody is inside.
func (g *gate) bar() (entered bool) { return g.state.Or(gateBarred)&gateEntered != 0 }

func (g *gate) unbar() { g.state.And(^uint32(gateBarred)) }

func (g *gate) Shut() (hold bool) { return g.state.Or(gateShut)&^gateBarred == gateEntered }

func (c *Comm) gate() *gate {
	if g := c.foundGate.Load(); g != nil {
		return g
	}
	return c.findGate()
}

func (c *Comm) findGate() *gate {
	c.withHook(func(h *hook, _ ch4.Locked) { c.foundGate.Store(&h.gate) })
	return c.foundGate.Load()
}

// run runs a blocking collective in its turn: f, or without one, what a describes.
func (c *Comm) run(ctx context.Context, name string, a *Args, f func(*Call) error) error {
	if trace.Wanted(ctx) {
		span := trace.Begin(ctx, c.traced(name, a))
		defer span.End()
		ctx = span
	}
	g := c.gate()
	queued := ctx.Err() != nil || !g.state.CompareAndSwap(0, gateEntered)
	if queued {
		if err := c.waitInQueue(ctx, name); err != nil {
			return err
		}
	}
	k := c.open(ctx, name)
	defer c.leave(g, queued)
	if f == nil {
		return k.operation.close(k.operation.do(a, nil))
	}
	return k.operation.close(f(k))
}

// leave ends a blocking collective.
func (c *Comm) leave(g *gate, queued bool) {
	c.call.operation.abandon()
	switch {
	case queued:
		c.Release()
		c.passTurn(true, true)
	case !g.state.CompareAndSwap(gateEntered, 0):
		if g.state.And(^uint32(gateEntered))&gateShut != 0 {
			c.Release()
		}
		c.passTurn(false, false)
	}
}

var errConcurrent = fault.Concurrent.Errorf("another goroutine is in a blocking collective on this communicator")

// waitInQueue holds c, and gets the turn from the queue.
func (c *Comm) waitInQueue(ctx context.Context, name string) error {
	if err := c.Hold(ch4.Collective); err != nil {
		return err
	}
	wake := make(chan struct{})
	err := ctx.Err()
	if err == nil {
		err = c.joinBlocking(wake)
	}
	if err == nil {
		select {
		case <-wake:
			return nil
		case <-ctx.Done():
			err = ctx.Err()
			defer func() { go c.failInTurn(wake) }() // once c is revoked
		}
	}
	c.RevokeAfter(name, err)
	c.Release()
	return err
}

// failInTurn passes on the turn of a collective that has stopped waiting for it. Those behind it
// must not run, or they would pair up with the wrong collectives of the other ranks.
func (c *Comm) failInTurn(wake chan struct{}) {
	<-wake
	if c.running == nil {
		c.makeRunning()
	}
	c.failure = c.Revoked()
	c.passTurn(true, true)
}

func (c *Comm) joinBlocking(wake chan struct{}) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gate().bar() || c.blocked {
		return errConcurrent
	}
	c.waiting, c.blocked = append(c.waiting, entry{wake: wake}), true
	c.advance()
	return nil
}

// Start is the nonblocking form of Run. f runs on another goroutine.
func (c *Comm) Start(name string, f func(*Call) error) ch4.Request {
	if err := c.Hold(ch4.Collective); err != nil {
		return c.Fail(name, err)
	}
	return c.enqueue(name, f)
}

// enqueue takes over the caller's hold.
func (c *Comm) enqueue(name string, f func(*Call) error) ch4.Request {
	task, request := c.StartTask(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, entry{name: name, work: f, task: task})
	c.advance()
	return request
}

// tryTurn takes the turn until passTurn, if nobody has it or waits for it, and c has run a
// collective before.
func (c *Comm) tryTurn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.serving || len(c.waiting) > 0 || c.gate().bar() || c.running == nil {
		c.advance()
		return false
	}
	c.serving = true
	return true
}

// passTurn ends a turn. The arguments say which of the flags of the queue its holder had set.
func (c *Comm) passTurn(serving, blocked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serving = c.serving && !serving
	c.blocked = c.blocked && !blocked
	c.advance()
}

// advance gives the turn to the head of the queue, if nobody has it. The caller holds mu.
func (c *Comm) advance() {
	switch {
	case c.serving:
	case len(c.waiting) == 0:
		c.gate().unbar()
	case !c.gate().bar():
		c.serving = true
		go c.serve()
	}
}

var noStatus = ch4.Status{Source: ch4.ProcNull, Tag: ch4.AnyTag}

// serve has the turn, and works through the queue.
func (c *Comm) serve() {
	for next, ok := c.next(); ok; {
		if next.wake != nil {
			close(next.wake)
			return
		}
		k := c.open(context.Background(), next.name)
		err := k.operation.close(next.work(k))
		c.Release()
		// With the gate open first, a blocking collective that follows the wait need not queue.
		done := next.task
		next, ok = c.next()
		done.End(noStatus, err)
	}
}

// next takes the head of the queue, or gives up the turn if there is none.
func (c *Comm) next() (head entry, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serving = len(c.waiting) > 0
	if !c.serving {
		c.gate().unbar()
		return head, false
	}
	head, c.waiting[0] = c.waiting[0], entry{}
	if len(c.waiting) == 1 {
		c.waiting = c.waiting[:0] // so that the next one needs no new storage
	} else {
		c.waiting = c.waiting[1:]
	}
	return head, true
}
