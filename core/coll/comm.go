// Package coll holds MPI's collectives. It is untyped, and serves every front end.
//
// A front end describes a collective in [Args], and gives that to [Comm.Do] or
// [Comm.Begin]. The runtime's own collectives are functions of a [Call], given to
// [Comm.Run] or [Comm.Start]. Either way one piece of blocking code does the work, and a
// communicator runs one at a time, in the order in which they were started. Each
// [Persistent] collective has an order of its own.
package coll

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
)

// A Comm is the collective side of a communicator. There must be only one for each.
type Comm struct {
	*ch4.Comm
	hooked      atomic.Pointer[hook]
	wantsCheck  bool
	apart       bool          // it serves one persistent collective, and leaves the gate to its maker
	ownTag      ch4.Tag       // of that collective
	persistents atomic.Uint32 // made so far

	// A blocking collective that finds nothing else going on takes the turn at the gate of
	// the ch4.Comm. Any other joins the queue, which bars the gate until it has run dry.
	mu      sync.Mutex
	queue   []turn
	serving bool // somebody from the queue has the turn
	blocked bool // a blocking collective is in the queue, or has got the turn from it

	// Whoever has the turn owns the rest.
	check    bool // all members want it
	plain    bool // it is surveyed, has one group, and makes no checks
	surveyed bool
	vetted   bool   // the members have compared the arguments of a persistent collective
	failure  error  // of every further collective, once one has left its rounds unfinished
	turn     uint64 // counts the collectives
	tags     uint64 // counts the calls of Call.Tag
	history  fingerprint
	*stage   // made by the first collective, since many communicators never see one
}

type stage struct {
	group team
	call  Call
}

// A turn is a place in the queue: a nonblocking collective, or a blocking one that waits.
type turn struct {
	name string
	work func(*Call) error
	task ch4.Task
	wake chan struct{}
}

// New does not communicate, and c need not be bound yet. With check, a collective makes
// sure that its send buffers stay unchanged, and first compares everybody's arguments.
func New(c *ch4.Comm, check bool) *Comm { return new(Comm).Init(c, check) }

// Init is New for a zero Comm that the caller has allocated.
func (c *Comm) Init(of *ch4.Comm, check bool) *Comm {
	c.Comm, c.wantsCheck, c.check = of, check, check
	return c
}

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

func (c *Comm) run(ctx context.Context, name string, f func(*Call) error) error {
	queued := ctx.Err() != nil || !c.hook().enter()
	if queued {
		if err := c.waitInLine(ctx, name); err != nil {
			return err
		}
	}
	k := c.open(ctx, name)
	defer c.leave(queued)
	return k.close(f(k))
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
	c.queue = append(c.queue, turn{name: name, work: f, task: task})
	c.advance()
	return request
}

// advance gives the turn to the head of the queue, if nobody has it. The caller holds mu.
func (c *Comm) advance() {
	switch {
	case c.serving:
	case len(c.queue) == 0:
		c.unbar()
	case !c.bar():
		c.serving = true
		go c.serve()
	}
}

func (c *Comm) bar() (entered bool) { return !c.apart && c.hook().bar() }

func (c *Comm) unbar() {
	if !c.apart {
		c.hook().unbar()
	}
}

// seize takes the turn until cede, if nobody has it or waits for it.
func (c *Comm) seize() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.serving || len(c.queue) > 0 || c.bar() {
		return false
	}
	c.serving = true
	return true
}

func (c *Comm) cede() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.serving = false
	c.advance()
}

var errConcurrent = fault.Concurrent.Errorf("another goroutine is in a blocking collective on this communicator")

// waitInLine holds c, and gets the turn from the queue.
func (c *Comm) waitInLine(ctx context.Context, name string) error {
	if err := c.Hold(ch4.Collective); err != nil {
		return err
	}
	wake := make(chan struct{})
	err := ctx.Err()
	if err == nil {
		err = c.join(wake)
	}
	if err == nil {
		select {
		case <-wake:
			return nil
		case <-ctx.Done():
			err = ctx.Err()
			defer func() { go c.skip(wake) }() // once c is revoked
		}
	}
	c.RevokeAfter(name, err)
	c.Release()
	return err
}

// skip passes on the turn of a collective that has stopped waiting for it. Those behind it
// must not run, or they would pair up with the wrong collectives of the other ranks.
func (c *Comm) skip(wake chan struct{}) {
	<-wake
	c.failure = c.Revoked()
	c.passOn(true)
}

func (c *Comm) join(wake chan struct{}) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hook().bar() || c.blocked {
		return errConcurrent
	}
	c.queue, c.blocked = append(c.queue, turn{wake: wake}), true
	c.advance()
	return nil
}

// leave ends a blocking collective.
func (c *Comm) leave(queued bool) {
	c.call.abandon()
	if queued {
		c.Release()
	}
	if queued || c.hook().leave() {
		c.passOn(queued)
	}
}

func (c *Comm) passOn(queued bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if queued {
		c.serving, c.blocked = false, false
	}
	c.advance()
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
		err := k.close(next.work(k))
		c.Release()
		// With the gate open first, a blocking collective that follows the wait need not queue.
		done := next.task
		next, ok = c.next()
		done.End(noStatus, err)
	}
}

// next takes the head of the queue, or gives up the turn if there is none.
func (c *Comm) next() (head turn, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.serving = len(c.queue) > 0; !c.serving {
		c.unbar()
		return head, false
	}
	head, c.queue[0] = c.queue[0], turn{}
	if len(c.queue) == 1 {
		c.queue = c.queue[:0] // so that the next one needs no new storage
	} else {
		c.queue = c.queue[1:]
	}
	return head, true
}
