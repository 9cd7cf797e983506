//go:build wide

package mpibench

import "github.com/methane/methane/mpi"

// In the rooted rows, the root moves on by one rank each call.

func (b *bench) reduce(n int) {
	out, in, last := b.out[:b.doubles], b.in[:b.doubles], b.doubles-1
	for i := range n {
		out[last] = float64(i)
		check(mpi.Reduce(b.ctx, b.world, in, out, mpi.Sum, i%b.size))
		expect(b.rank != i%b.size || in[last] == float64(i*b.size), "reduce")
	}
}

func (b *bench) gather(n int) {
	out, in, last := b.out[:b.doubles], b.in[:b.size*b.doubles], b.doubles-1
	for i := range n {
		out[last] = float64(i)
		check(mpi.Gather(b.ctx, b.world, in, out, i%b.size))
		expect(b.rank != i%b.size || in[b.next()*b.doubles+last] == float64(i), "gather")
	}
}

func (b *bench) scatter(n int) {
	for i := range n {
		check(mpi.Scatter(b.ctx, b.world, b.in[:b.doubles], b.out[:b.size*b.doubles], i%b.size))
		expect(b.in[b.doubles-1] == float64(i%b.size+1), "scatter")
	}
}

func (b *bench) scan(n int) {
	out, in, last := b.out[:b.doubles], b.in[:b.doubles], b.doubles-1
	for i := range n {
		out[last] = float64(i)
		check(mpi.Scan(b.ctx, b.world, in, out, mpi.Sum))
		expect(in[last] == float64(i*(b.rank+1)), "scan")
	}
}

// share is how many elements a rank has in the v rows. It grows with the rank, up to BYTES.
func (b *bench) share(rank int) int { return (b.doubles*(rank+1) + b.size - 1) / b.size }

func (b *bench) shares(buf []float64) (parts [][]float64) {
	for rank := range b.size {
		parts, buf = append(parts, buf[:b.share(rank)]), buf[b.share(rank):]
	}
	return parts
}

func (b *bench) gatherv(n int) {
	out, in := b.out[:b.share(b.rank)], b.shares(b.in)
	for i := range n {
		out[0] = float64(i)
		check(mpi.GathervInto(b.ctx, b.world, in, out, i%b.size))
		expect(b.rank != i%b.size || in[b.next()][0] == float64(i), "gatherv")
	}
}

func (b *bench) scatterv(n int) {
	out, in := b.shares(b.out), b.in[:b.share(b.rank)]
	for i := range n {
		check(mpi.ScattervInto(b.ctx, b.world, in, out, i%b.size))
		expect(in[0] == float64(i%b.size+1), "scatterv")
	}
}

// In this row and the next, the receivers have to learn the counts.
func (b *bench) allgatherv(n int) {
	out, in := b.out[:b.share(b.rank)], mpi.Parts[float64]{Data: b.in}
	for i := range n {
		out[0] = float64(i)
		check(mpi.Allgatherv(b.ctx, b.world, &in, out))
		expect(in.Part(b.next())[0] == float64(i), "allgatherv")
	}
}

func (b *bench) alltoallv(n int) {
	out, in := b.shares(b.out), mpi.Parts[float64]{Data: b.in}
	for i := range n {
		out[b.previous()][0] = float64(i)
		check(mpi.Alltoallv(b.ctx, b.world, &in, out))
		expect(in.Part(b.next())[0] == float64(i), "alltoallv")
	}
}

func (b *bench) wait(r mpi.Request) { must(r.Wait(b.ctx)) }

func (b *bench) iallreduce(n int) {
	out, in, last := b.out[:b.doubles], b.in[:b.doubles], b.doubles-1
	for i := range n {
		out[last] = float64(i)
		b.wait(mpi.Iallreduce(b.world, in, out, mpi.Sum))
		expect(in[last] == float64(i*b.size), "iallreduce")
	}
}

func (b *bench) ibcast(n int) {
	in, last := b.in[:b.doubles], b.doubles-1
	for i := range n {
		if b.rank == i%b.size {
			in[last] = float64(i)
		}
		b.wait(mpi.Ibcast(b.world, in, i%b.size))
		expect(in[last] == float64(i), "ibcast")
	}
}

func (b *bench) ialltoall(n int) {
	out, in := b.out[:b.size*b.doubles], b.in[:b.size*b.doubles]
	for i := range n {
		out[b.previous()*b.doubles] = float64(i)
		b.wait(mpi.Ialltoall(b.world, in, out))
		expect(in[b.next()*b.doubles] == float64(i), "ialltoall")
	}
}
