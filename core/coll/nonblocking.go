package coll

import (
	"context"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
)

// A nonblocking collective can run on another goroutine, but going there and back costs more than
// a short one takes, and that goroutine needs a core. On shared memory there are two ways to do without.
//
// A collective of one round posts its data at once, and so no other rank depends on this one again.
// If it would then have to wait, it is suspended. The poll that finds the missing flag runs it again
// from the start, and this time it skips the posting.
//
// A longer one ends, once all ranks have begun it, whatever their programs do next. So the caller looks
// for them for a moment, and if they are there, runs it inline, unless a spare core could overlap it.

// Begin starts a nonblocking collective, which owns the buffers in a until it ends, but not
// the lists of them. It may change a.
func (c *Comm) Begin(a *Args) ch4.Request {
	name := a.Kind.String()
	if trace.On() {
		trace.Mark(c.traced("i"+name, a))
	}
	if c.IsInter() || c.wantsCheck || !c.gate().enter(inline) {
		return c.Start(name, c.work(a))
	}
	switch o := c.operation(); {
	case o.failure != nil:
	case o.ready && o.takesOneRound(a):
		task, request := c.StartTask(name)
		o.open(context.Background(), name)
		o.suspended.task, o.suspended.args = task, *a
		o.suspended.held = o.Persistent && c.Hold(ch4.Collective) == nil // the device does not know its gate
		c.advance(func() { _ = o.do(a) })                                // whose only error is o.Err
		return request
	case o.local.neverBlocks(a):
		err := c.runInline(a)
		task, request := c.StartTask(name)
		task.End(noStatus, err)
		return request
	}
	c.leave(inline)
	return c.Start(name, c.work(a))
}

func (c *Comm) runInline(a *Args) error {
	defer c.leave(inline)
	o := c.operation()
	o.open(context.Background(), a.Kind.String())
	return o.close(o.do(a))
}

// suspended is a collective of one round that has the turn, and waits for a flag.
type suspended struct {
	args   Args
	task   ch4.Task
	watch  ch4.Request
	held   bool
	resume func() // Comm.resume, bound once so that it allocates nothing
}

// takesOneRound reports whether a is valid, and is one round on the shared collective buffer.
func (o *operation) takesOneRound(a *Args) bool {
	l, s, kind := &o.local, o.shapeOf(a), a.Kind
	if l.buffer == nil || l.buffer.Lost() || kind.has(varied|neighbor) || a.Op != nil && a.Op.Code == op.UserDefined ||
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

// advance runs a collective of one round as far as it can go without waiting.
func (c *Comm) advance(run func()) {
	o := c.operation()
	s := &o.suspended
	if wait, blocked := o.local.buffer.Try(run); blocked {
		if s.resume == nil {
			s.resume = c.resume
		}
		c.WatchCounter(wait, &s.watch, s.resume)
		return
	}
	task, err := s.task, o.close(o.Err)
	s.task, s.args = ch4.Task{}, Args{}
	if s.held {
		c.Release()
	}
	c.leave(inline) // first, so that a collective that follows the wait need not queue
	task.End(noStatus, err)
}

func (c *Comm) resume() {
	o := c.operation()
	a := &o.suspended.args
	_, err := o.suspended.watch.Wait(context.Background()) // it has ended
	o.Fail(err)
	c.advance(func() {
		if o.Err == nil {
			o.doRegular(a.Kind, a.Dst.Bytes(), a.Src.Bytes(), a)
		}
	})
}

// work returns a function that runs a copy of a. With checks on, it also makes sure that the send
// buffers stay as they are now.
func (c *Comm) work(a *Args) func(*Call) error {
	var sums checksums
	if c.wantsCheck {
		sums = a.checksums(c.Comm)
	}
	kept := *a
	kept.Dsts = slices.Clone(a.Dsts)
	kept.Srcs = slices.Clone(a.Srcs)
	return func(k *Call) error {
		if err := k.operation.do(&kept); err != nil || k.operation.Err != nil {
			return err
		}
		return sums.verify()
	}
}

// neverBlocks reports whether a is short, and will not have to wait for any rank's program.
func (l *level) neverBlocks(a *Args) bool {
	longest, total := a.Dst.Size, max(a.Dst.Size, a.Src.Size)
	if a.Kind.has(toRoot) {
		longest = a.Src.Size
	}
	for _, list := range [...][]datatype.Buffer{a.Dsts, a.Srcs} {
		for i := range list {
			longest = max(longest, list[i].Size)
			total += list[i].Size
		}
	}
	d := l.Comm.Device()
	posts := longest + 16 // with room for a header
	if a.Kind.has(srcEach) {
		posts *= l.Size
	}
	oneRound := total*l.Size <= tune.CollFlatReduce &&
		total <= min(l.room, tune.CollDataBuffer/2) &&
		(l.hasData() || a.Kind != ReduceScatterv)
	switch {
	case total > tune.CollInline, total > tune.CollOverlap && d.Cores() >= 2*d.LocalSize():
		return false
	case l.Size == 1:
		return true
	case l.buffer == nil:
		return false
	case a.Op != nil && a.Op.Defer != nil && !oneRound:
		return false // a second round would wait for the others' programs to combine
	case !a.Kind.has(rooted) || uint(a.Root) >= uint(l.Size) ||
		longest == 0 || posts > shm.SlotData || longest*l.Size > tune.CollFlatReduce:
		return l.buffer.AllArrive()
	// What is left takes one round in the flag slots, in which a rank that only sends waits for nobody.
	case a.Kind.has(fromRoot):
		return l.buffer.SendersArrive(a.Root, a.Root+1)
	case a.Root == l.Me:
		return l.buffer.SendersArrive(0, l.Size)
	}
	return l.buffer.SendersArrive(0, 0)
}
