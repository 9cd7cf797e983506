// Package coll holds MPI's collectives. It is untyped, and serves every front end.
//
// A front end describes a collective in [Args], and gives that to [Comm.Do] or
// [Comm.Begin]. The runtime's own collectives are functions of a [Call], given to
// [Comm.Run] or [Comm.Start]. Either way one piece of blocking code does the work, and a
// communicator runs one at a time, in the order in which they were started.
package coll

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
)

// A Comm is the collective side of a communicator. There must be only one for each.
type Comm struct {
	*ch4.Comm
	wantsCheck bool

	state atomic.Uint32
	mu    sync.Mutex
	queue []turn

	// Whoever has the turn owns the rest.
	check    bool // all members want it
	surveyed bool
	tags     uint64
	history  uint64 // a digest of the fingerprints so far
	group    team
	call     Call
}

// The bits of Comm.state. Only the holder of mu changes a state that is guarded.
const (
	taken   = 1 << iota // some collective has the turn
	blocked             // a blocking one has it, or waits for it
	guarded
)

// A turn is a place in the queue: a nonblocking collective, or a blocking one that waits.
type turn struct {
	name string
	work func(*Call) error
	task ch4.Task
	wake chan struct{}
}

// New does not communicate, and c need not be bound yet. With check, a collective makes
// sure that its send buffers stay unchanged, and first compares everybody's arguments.
func New(c *ch4.Comm, check bool) *Comm { return &Comm{Comm: c, wantsCheck: check, check: check} }

type agreed struct{ error }

func (a agreed) Unwrap() error { return a.error }

// Agreed marks an error that every member returns, so that the communicator stays usable.
// It returns nil for nil.
func Agreed(err error) error {
	if err == nil {
		return nil
	}
	return agreed{err}
}

// Run calls f as one blocking collective. An error from f revokes c, unless it is [Agreed].
func (c *Comm) Run(ctx context.Context, name string, f func(*Call) error) error {
	if !trace.Wanted(ctx) {
		return c.run(ctx, name, f)
	}
	span := trace.Begin(ctx, c.traced(name, 0))
	defer span.End()
	return c.run(span, name, f)
}

func (c *Comm) run(ctx context.Context, name string, f func(*Call) error) (err error) {
	if err := c.enter(ctx, name); err != nil {
		return err
	}
	k := c.open(ctx, name)
	defer c.leave()
	return k.close(f(k))
}

// Start is the nonblocking form of Run. f runs on another goroutine.
func (c *Comm) Start(name string, f func(*Call) error) ch4.Request {
	if err := c.Hold(ch4.Collective); err != nil {
		return c.Fail(name, err)
	}
	task, request := c.StartTask(name)
	state := c.guard()
	c.queue = append(c.queue, turn{name: name, work: f, task: task})
	c.unguard(state | taken)
	if state&taken == 0 {
		go c.serve()
	}
	return request
}

func (c *Comm) guard() uint32 {
	c.mu.Lock()
	return c.state.Or(guarded) &^ guarded
}

func (c *Comm) unguard(state uint32) {
	if len(c.queue) > 0 {
		state |= guarded
	}
	c.state.Store(state)
	c.mu.Unlock()
}

var errConcurrent = fault.Concurrent.Errorf("another goroutine is in a blocking collective on this communicator")

// enter holds c, and takes the turn for a blocking collective.
func (c *Comm) enter(ctx context.Context, name string) error {
	if err := c.Hold(ch4.Collective); err != nil {
		return err
	}
	err := ctx.Err()
	if err == nil && !c.state.CompareAndSwap(0, taken|blocked) {
		err = c.waitInLine(ctx)
	}
	if err != nil {
		c.RevokeAfter(name, err)
		c.Release()
	}
	return err
}

func (c *Comm) waitInLine(ctx context.Context) error {
	state := c.guard()
	if state&blocked != 0 {
		c.unguard(state)
		return errConcurrent
	}
	if state&taken == 0 {
		c.unguard(taken | blocked)
		return nil
	}
	wake := make(chan struct{})
	c.queue = append(c.queue, turn{wake: wake})
	c.unguard(state | blocked)
	select {
	case <-wake:
		return nil
	case <-ctx.Done():
		go func() {
			<-wake
			c.passOn()
		}()
		return ctx.Err()
	}
}

var errAbandoned = errors.New("the goroutine panicked or exited")

// leave undoes enter.
func (c *Comm) leave() {
	if c.call.ctx != nil {
		_ = c.call.close(errAbandoned) // for the others' sake
	}
	c.passOn()
	c.Release()
}

// passOn gives up a blocking collective's turn.
func (c *Comm) passOn() {
	if !c.state.CompareAndSwap(taken|blocked, 0) {
		c.unguard(c.guard() &^ blocked)
		go c.serve()
	}
}

// serve has the turn, and works through the queue.
func (c *Comm) serve() {
	for next, ok := c.next(); ok; next, ok = c.next() {
		if next.wake != nil {
			close(next.wake)
			return
		}
		k := c.open(context.Background(), next.name)
		err := k.close(next.work(k))
		c.Release()
		next.task.End(ch4.Status{Source: ch4.ProcNull, Tag: ch4.AnyTag}, err)
	}
}

// next takes the head of the queue, or gives up the turn if there is none.
func (c *Comm) next() (head turn, ok bool) {
	state := c.guard()
	if ok = len(c.queue) > 0; ok {
		head, c.queue[0] = c.queue[0], turn{}
		c.queue = c.queue[1:]
	} else {
		state &^= taken
	}
	c.unguard(state)
	return head, ok
}
