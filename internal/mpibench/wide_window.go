//go:build wide

package mpibench

import "github.com/methane/methane/mpi"

type verb int

const (
	put verb = iota
	get
	acc
	getacc
	fetch // of the last element, whatever BYTES is
)

var verbs = map[string]verb{"put": put, "get": get, "acc": acc, "getacc": getacc, "fetch": fetch}

// exposed is a window whose elements start as -1, and what this rank has added to the next one's.
type exposed struct {
	*mpi.Win[float64]
	accumulated float64
}

func (b *bench) expose(user bool) *exposed {
	var win *mpi.Win[float64]
	if user {
		win = must(mpi.NewWin(b.ctx, b.world, b.outs[b.doubles:][:b.doubles]))
	} else {
		win = must(mpi.AllocWin[float64](b.ctx, b.world, b.doubles))
	}
	for i := range b.doubles {
		win.Local()[i] = -1
	}
	b.cleanUp = func() { check(win.Free(b.ctx)) }
	check(b.world.Barrier(b.ctx))
	return &exposed{Win: win}
}

// oneSided's operation is an access by every rank to the next, and a flush or a fence.
func (b *bench) oneSided(n int, v verb, fenced, user bool) {
	win := keep(b, func() *exposed { return b.expose(user) })
	next, out, in := b.next(), b.out, b.in
	begin, end := win.LockAll, win.UnlockAll
	if fenced {
		begin, end = win.Fence, win.Fence
	}
	check(begin(b.ctx))
	for range n {
		switch v {
		case put:
			check(win.Put(b.ctx, out, next, 0))
		case get:
			check(win.Get(b.ctx, in, next, 0))
		case acc:
			check(win.Accumulate(b.ctx, out, next, 0, mpi.Sum))
		case getacc:
			check(win.GetAccumulate(b.ctx, in, out, next, 0, mpi.Sum))
		case fetch:
			must(win.FetchAndOp(b.ctx, out[0], next, b.last, mpi.Sum))
		}
		if fenced {
			check(win.Fence(b.ctx))
		} else {
			check(win.Flush(b.ctx, next))
		}
	}
	check(win.Get(b.ctx, in[:1], next, b.last))
	check(end(b.ctx))
	win.accumulated += float64(n) * out[0]
	want := win.accumulated - 1
	switch v {
	case put:
		want = out[0]
	case get:
		want = -1
	}
	expect(in[0] == want, "a one-sided row")
}
