package coll

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
)

// A nonblocking collective can run on another goroutine, but going there and back costs more than
// a short one takes, and that goroutine needs a core. On shared memory there are two ways to do without.
//
// A collective of one round posts its data at once, and so no other rank depends on this one again.
// If it would then have to wait, it is suspended. The poll that finds the missing flag runs it again
// from the start, and this time it skips the posting; see suspend.go.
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
	if c.wantsCheck {
		defer a.returnLists()
		return c.Start(name, c.checked(a))
	}
	if !c.IsInter() && c.gate().enter(inline) {
		switch o := c.operation(); {
		case o.takesOneRound(a):
			return c.beginOneRound(a)
		case o.failure == nil && o.local.neverBlocks(a):
			return c.ended(name, c.runInline(a))
		}
		c.leave(inline)
	}
	e := entry{name: name, args: *a}
	e.args.ownLists()
	a.loan = nil
	return c.start(&e)
}

// ended returns the request of a collective that is over already.
func (c *Comm) ended(name string, err error) ch4.Request {
	task, request := c.StartTask(name)
	task.End(noStatus, err)
	return request
}

func (c *Comm) runInline(a *Args) error {
	defer a.returnLists()
	defer c.leave(inline)
	o := c.operation()
	o.open(context.Background(), a.Kind.String())
	return o.close(o.do(a))
}

// othersArrive reports whether all ranks begin the next collective soon, so that it will not
// have to wait for any rank's program. The caller has the turn.
func (c *Comm) othersArrive(ctx context.Context) bool {
	b := c.operation().local.buffer
	if b == nil || c.IsInter() || c.operation().failure != nil {
		return false
	}
	for end := spin.Clock() + tune.CollArrival; !b.AllArrive(); c.Device().Progress() {
		if spin.Clock() > end || ctx.Err() != nil {
			return false
		}
	}
	return true
}

func (a *Args) callsProgram() bool { return a.Op != nil && a.Op.Code == op.UserDefined }

// checked returns a function that runs a copy of a, and makes sure that the send buffers stay as they are now.
func (c *Comm) checked(a *Args) func(*Call) error {
	sums, kept := a.checksums(c.Comm), *a
	kept.loan = nil
	kept.ownLists()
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
