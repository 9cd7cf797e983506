// Package coll holds MPI's collectives. It is untyped, and serves every front end.
//
// A front end describes a collective in [Args], and gives that to [Comm.Do] or [Comm.Begin]. The
// runtime's own collectives are functions of a [Call], given to [Comm.Run] or [Comm.Start]. Either
// way one piece of blocking code does the work. An allreduce goes through these files:
//
//	queue.go      waits for its turn: a communicator runs one collective at a time, in order
//	validate.go   checks the arguments, and sums them up in a fingerprint
//	dispatch.go   hands the buffers to the communicator's level
//	choose.go     chooses the algorithm, from the kind, size, operator and layout of the ranks
//	level.go      calls that algorithm, in package shm or p2p, or in hierarchy.go
//	transport.go  passes its messages to the device, and records its first failure
//
// Whoever has the turn owns all of a Comm but its queue. The lock of the queue is taken before
// that of the device.
package coll

import (
	"context"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
)

// A Comm is the collective side of a communicator. There must be only one for each.
type Comm struct {
	*ch4.Comm
	queue
	call        *Call         // made by the first collective, since many communicators never see one
	ownTag      ch4.Tag       // if it serves one persistent collective
	persistents atomic.Uint32 // made so far
	wantsCheck  bool
}

// New does not communicate, and c need not be bound yet. With check, a collective makes
// sure that its send buffers stay unchanged, and first compares everybody's arguments.
func New(c *ch4.Comm, check bool) *Comm { return new(Comm).Init(c, check) }

// Init is New for a zero Comm that the caller has allocated.
func (c *Comm) Init(of *ch4.Comm, check bool) *Comm {
	c.Comm, c.wantsCheck = of, check
	return c
}

// operation is for whoever has the turn.
func (c *Comm) operation() *operation {
	if c.call == nil {
		c.call = newCall(c)
	}
	return &c.call.operation
}

// Do runs a blocking collective. It may change a.
func (c *Comm) Do(ctx context.Context, a *Args) error {
	err := c.run(ctx, a.Kind.String(), a, nil)
	a.returnLists()
	return err
}

// Run calls f as one blocking collective. An error from f revokes c, unless it is [Agreed].
func (c *Comm) Run(ctx context.Context, name string, f func(*Call) error) error {
	return c.run(ctx, name, &Args{}, f)
}

// traced describes a collective for mpiexec's trace. Its messages are not recorded.
func (c *Comm) traced(name string, a *Args) trace.Call {
	bytes := a.Src.Size
	for _, b := range a.Srcs {
		bytes += b.Size
	}
	if role, _ := a.Role(c.Comm); role.Srcs == 0 { // such as a broadcast anywhere but at its root
		bytes = 0
	}
	return trace.Call{Name: name, Comm: c.Name(), Peer: trace.None, Tag: trace.None, Bytes: bytes}
}

// A Persistent is a collective that is started many times. Members pair theirs up by the
// order in which they made them, and may start them in any order. So each has a tag, a queue
// and a shared collective buffer to itself. It is revoked and closed with its communicator.
type Persistent struct {
	own    Comm
	args   Args
	closed atomic.Bool
}

// Persist does not communicate. The members compare their arguments at the first start.
func (c *Comm) Persist(a *Args) *Persistent {
	p := &Persistent{args: *a}
	p.args.loan = nil // every start needs the lists
	p.own.Init(c.Comm, c.wantsCheck)
	p.own.ownTag = c.persistentTag()
	p.own.foundGate.Store(new(gate))
	return p
}

func (c *Comm) persistentTag() ch4.Tag {
	return ch4.Collective.Tag(persistentTags | uint64(c.persistents.Add(1)))
}

var errClosed = fault.Closed.Errorf("the persistent collective is closed")

// hold keeps the communicator from being released. The gate of p cannot do that, as the device
// does not know it.
func (p *Persistent) hold(closed bool) error {
	if closed {
		return errClosed
	}
	return p.own.Hold(ch4.Collective)
}

// Start is like [Comm.Begin].
func (p *Persistent) Start() ch4.Request {
	if err := p.hold(p.closed.Load()); err != nil {
		return p.own.Fail(p.args.Kind.String(), err)
	}
	defer p.own.Release()
	return p.own.Begin(new(p.args))
}

// Close is local, and gives up the shared memory. If the collective is in flight it goes on,
// and the memory goes as if it had not been closed: with p, or with the communicator.
func (p *Persistent) Close() {
	if p.hold(p.closed.Swap(true)) != nil {
		return
	}
	c := &p.own
	defer c.Release()
	if !c.gate().enter(inline) {
		return
	}
	defer c.leave(inline)
	o := c.operation()
	o.failure = errClosed // for a Start that has just passed its check
	if b := o.local.onThisHost().buffer; b != nil {
		b.Close()
	}
}
