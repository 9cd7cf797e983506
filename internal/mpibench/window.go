package mpibench

import "github.com/methane/methane/mpi"

// A counter is one element at rank 0, and what it should hold.
type counter struct {
	*mpi.Win[int64]
	done int64
}

// fetchadd is a flushed fetch-and-add by every rank on one counter.
func (b *bench) fetchadd(n int) {
	win := keep(b, func() *counter {
		win := must(mpi.AllocWin[int64](b.ctx, b.world, 1))
		b.cleanUp = func() { check(win.Free(b.ctx)) }
		return &counter{Win: win}
	})
	check(win.LockAll(b.ctx))
	for range n {
		must(win.FetchAndOp(b.ctx, 1, 0, 0, mpi.Sum))
		check(win.Flush(b.ctx, 0))
	}
	check(b.world.Barrier(b.ctx))
	total := must(win.FetchAndOp(b.ctx, 0, 0, 0, mpi.NoOp))
	check(win.UnlockAll(b.ctx))
	win.done += int64(n * b.size)
	expect(total == win.done, "fetchadd")
}
