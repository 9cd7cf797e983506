package coll

import (
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
)

// A Persistent is a collective that is started many times. Members pair theirs up by the
// order in which they made them, and may start them in any order. So each has a tag, a queue
// and a board to itself. It is revoked and closed with its communicator.
type Persistent struct {
	own    Comm
	args   Args
	closed atomic.Bool
}

// Persist does not communicate. The members compare their arguments at the first start.
func (c *Comm) Persist(a *Args) *Persistent {
	p := &Persistent{args: *a}
	p.own.Init(c.Comm, c.wantsCheck)
	p.own.apart, p.own.ownTag = true, c.persistentTag()
	return p
}

func (c *Comm) persistentTag() ch4.Tag {
	return ch4.Collective.Tag(persistentTags | uint64(c.persistents.Add(1)))
}

var errClosed = fault.Closed.Errorf("the persistent collective is closed")

// Start is like [Comm.Begin].
func (p *Persistent) Start() ch4.Request {
	if p.closed.Load() {
		return p.own.Fail(p.args.Kind.String(), errClosed)
	}
	a := p.args
	return p.own.Begin(&a)
}

// Close is local, and gives up the shared memory. If the collective is in flight it goes on,
// and the memory goes as if it had not been closed: with p, or with the communicator.
func (p *Persistent) Close() {
	c := &p.own
	if p.closed.Swap(true) || c.Hold(ch4.Collective) != nil {
		return
	}
	defer c.Release()
	if c.seize() {
		if c.stage != nil {
			c.group.closeBoards()
		}
		c.cede()
	}
}
