package coll

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/trace"
)

// A nonblocking collective runs on another goroutine, and going there and back costs more
// than a short one takes. But once all the ranks that it needs have begun it, it ends whatever
// their programs do next. So on a board the caller looks for them for a moment, and if they
// are there, does the work itself.

// Begin starts a nonblocking collective, which owns the buffers in a until it ends, but not
// the lists of them. It may change a.
func (c *Comm) Begin(a *Args) ch4.Request {
	if trace.On() {
		c.recordBegin(a)
	}
	name := a.Kind.String()
	if err := c.Hold(ch4.Collective); err != nil {
		return c.Fail(name, err)
	}
	if done, err := c.doAtOnce(a); done {
		task, request := c.StartTask(name)
		task.End(noStatus, err)
		return request
	}
	var sealed *seal
	if c.wantsCheck {
		sealed = c.seal(*a)
	}
	kept := *a
	kept.Dsts, kept.Srcs = slices.Clone(a.Dsts), slices.Clone(a.Srcs)
	return c.enqueue(name, func(k *Call) error { return k.do(&kept, sealed) })
}

// doAtOnce takes over the caller's hold if it is done.
func (c *Comm) doAtOnce(a *Args) (done bool, _ error) {
	if !c.seize() {
		return false, nil
	}
	defer c.cede()
	if !c.plain || c.failure != nil || c.group.board == nil || !c.group.board.rollCall(a, c.turn+1) {
		return false, nil
	}
	defer c.Release()
	k := c.open(context.Background(), a.Kind.String())
	defer k.abandon()
	if k.brief(a) {
		return true, k.close(nil)
	}
	return true, k.close(k.do(a, nil))
}

// rollCall reports whether a is short, and will not have to wait for any rank's program.
func (b *board) rollCall(a *Args, turn uint64) bool {
	longest, total := a.Dst.Size, max(a.Dst.Size, a.Src.Size)
	if a.Kind.has(toRoot) {
		longest = a.Src.Size
	}
	for _, list := range [...][]datatype.Buffer{a.Dsts, a.Srcs} {
		for i := range list {
			longest, total = max(longest, list[i].Size), total+list[i].Size
		}
	}
	next, posts := b.round+1, longest+16 // with room for its size
	if a.Kind.has(srcEach) {
		posts *= b.size
	}
	switch {
	case total > limits.prompt || b.isLost:
		return false
	case a.Op != nil && a.Op.Defer != nil && !b.reducesInOneRound(a.Kind, total):
		return false // a second round would wait for the others' programs to combine
	case !a.Kind.has(rooted) || uint(a.Root) >= uint(b.size) || longest == 0 || posts > noteData || longest*b.size > limits.whole:
		b.begin(next, turn)
		return b.soon(0, b.size, next, begun(next))
	// What is left takes one round of notes, in which a rank that only gives waits for nobody.
	case b.outruns(next) && !b.soon(0, b.size, next-b.leeway(), posted(next-b.leeway())):
		return false
	case a.Kind.has(fromRoot):
		return b.soon(a.Root, a.Root+1, next, posted(next))
	}
	return a.Root != b.me || b.soon(0, b.size, next, posted(next))
}

// reducesInOneRound reports whether a reduction of so many bytes is sure to.
func (b *board) reducesInOneRound(kind Kind, size int) bool {
	return size*b.size <= limits.whole && (len(b.lanes) > 0 || size <= noteData && kind != ReduceScatterv)
}

// soon reports whether the other ranks from one up to another reach a stage in a moment.
// That is about what the other goroutine would cost, and less for a rank that is often early.
func (b *board) soon(from, to int, round, stage uint64) bool {
	const mostMisses = 4
	moment, pass := 8*time.Microsecond, spin.Pause
	if b.crowded {
		moment, pass = time.Duration(b.size)*moment, spin.YieldCore
	}
	if b.goroutines {
		pass = runtime.Gosched
	}
	var deadline time.Duration
	for rank := from; rank < to; rank++ {
		for rank != b.me && b.note(rank, round).stage.Load() < stage {
			if now := spin.Clock(); deadline == 0 {
				deadline = now + moment>>b.misses
			} else if now > deadline {
				b.misses = min(b.misses+1, mostMisses)
				return false
			}
			pass()
		}
	}
	b.misses = 0
	return true
}
