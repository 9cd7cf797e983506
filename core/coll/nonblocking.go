package coll

import (
	"context"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
)

// A nonblocking collective runs on another goroutine, and going there and back costs more
// than a short one takes. But once all the ranks that it needs have begun it, it ends whatever
// their programs do next. So on shared memory the caller looks for them for a moment, and if
// they are there, runs the collective inline.

// Begin starts a nonblocking collective, which owns the buffers in a until it ends, but not
// the lists of them. It may change a.
func (c *Comm) Begin(a *Args) ch4.Request {
	name := a.Kind.String()
	if trace.On() {
		trace.Mark(c.traced("i"+name, a))
	}
	if done, err := c.runInline(a); done {
		task, request := c.StartTask(name)
		task.End(noStatus, err)
		return request
	}
	return c.Start(name, c.work(a))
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

func (c *Comm) runInline(a *Args) (done bool, _ error) {
	if c.IsInter() || !c.gate().enter(inline) {
		return false, nil
	}
	o := c.operation()
	defer c.leave(inline)
	if !o.ready || o.failure != nil || c.wantsCheck || !o.local.neverBlocks(a) {
		return false, nil
	}
	o.open(context.Background(), a.Kind.String())
	return true, o.close(o.do(a))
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
	posts := longest + 16 // with room for a header
	if a.Kind.has(srcEach) {
		posts *= l.Size
	}
	oneRound := total*l.Size <= tune.CollFlatReduce &&
		total <= min(l.room, tune.CollDataBuffer/2) &&
		(l.hasData() || a.Kind != ReduceScatterv)
	switch {
	case total > tune.CollInline:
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
