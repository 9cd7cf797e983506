package mpibench

import "github.com/methane/methane/mpi"

func (b *bench) barrier(n int) {
	for range n {
		check(b.world.Barrier(b.ctx))
	}
}

// allreduce rewrites its input before each call, as a solver would.
func (b *bench) allreduce(n int) {
	out, in, last := b.out, b.in, b.last
	for i := range n {
		for j := 0; j < len(out); j += 8 {
			out[j] = float64(b.rank + 1)
		}
		out[last] = float64(i + b.rank)
		check(mpi.Allreduce(b.ctx, b.world, in, out, mpi.Sum))
		expect(in[last] == float64(i*b.size+b.size*(b.size-1)/2), "allreduce")
	}
}

// bcast moves the root on by one rank each call.
func (b *bench) bcast(n int) {
	for i := range n {
		root := i % b.size
		if b.rank == root {
			b.in[b.last] = float64(i)
		}
		check(mpi.Bcast(b.ctx, b.world, b.in, root))
		expect(b.in[b.last] == float64(i), "bcast")
	}
}

func (b *bench) allgather(n int) {
	for i := range n {
		b.out[b.last] = float64(i + b.rank)
		check(mpi.Allgather(b.ctx, b.world, b.ins, b.out))
		b.expectBlocks(i, "allgather")
	}
}

func (b *bench) alltoall(n int) {
	for i := range n {
		for r := range b.size {
			b.outs[(r+1)*b.doubles-1] = float64(i + b.rank)
		}
		check(mpi.Alltoall(b.ctx, b.world, b.ins, b.outs))
		b.expectBlocks(i, "alltoall")
	}
}

func (b *bench) expectBlocks(i int, row string) {
	for r := range b.size {
		expect(b.ins[(r+1)*b.doubles-1] == float64(i+r), row)
	}
}

func (b *bench) split(n int) {
	for range n {
		check(must(b.world.Split(b.ctx, 0, -b.rank)).Close())
	}
}

// spawn's operation is: spawn one child, merge, allreduce, disconnect.
func (b *bench) spawn(n int) {
	for range n {
		b.mergeAndLeave(must(b.world.Spawn(b.ctx, 0, mpi.Cmd{N: 1})), false)
	}
}

func (b *bench) mergeAndLeave(inter *mpi.Comm, high bool) {
	all := must(inter.Merge(b.ctx, high))
	expect(int(must(mpi.AllreduceValue[int32](b.ctx, all, 1, mpi.Sum))) == all.Size(), "spawn")
	check(all.Close())
	check(inter.Disconnect(b.ctx))
}
