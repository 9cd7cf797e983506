//go:build wide

package mpibench

import (
	"slices"

	"github.com/methane/methane/mpi"
)

// share is how many elements a rank has in the v rows. It grows with the rank, up to BYTES.
func (b *bench) share(rank int) int { return (b.doubles*(rank+1) + b.size - 1) / b.size }

func (b *bench) shares(buf []float64) (parts [][]float64) {
	for rank := range b.size {
		parts = append(parts, buf[:b.share(rank)])
		buf = buf[b.share(rank):]
	}
	return parts
}

func (b *bench) views(buf []float64) (views []mpi.View) {
	for block := range slices.Chunk(buf, b.doubles) {
		views = append(views, mpi.Slice(block))
	}
	return views
}

func (b *bench) ring() *mpi.Cart {
	ring := must(b.world.Cart(b.ctx, mpi.Dim{Size: b.size, Periodic: true}))
	b.cleanUp = func() { check(ring.Close()) }
	return ring
}

func (b *bench) wait(r mpi.Request) { must(r.Wait(b.ctx)) }

// In the rooted rows, the root moves on by one rank each call.
func (b *bench) oneBlockCollectives() map[string]func(n int) {
	return map[string]func(int){
		"freshsum": func(n int) {
			for i := range n {
				mine, sum := make([]float64, b.doubles), make([]float64, b.doubles)
				mine[b.last] = float64(i)
				check(mpi.Allreduce(b.ctx, b.world, sum, mine, mpi.Sum))
				expect(sum[b.last] == float64(i*b.size), "freshsum")
			}
		},
		"reduce": func(n int) {
			for i := range n {
				b.out[b.last] = float64(i)
				check(mpi.Reduce(b.ctx, b.world, b.in, b.out, mpi.Sum, i%b.size))
				expect(b.rank != i%b.size || b.in[b.last] == float64(i*b.size), "reduce")
			}
		},
		"scan": func(n int) {
			for i := range n {
				b.out[b.last] = float64(i)
				check(mpi.Scan(b.ctx, b.world, b.in, b.out, mpi.Sum))
				expect(b.in[b.last] == float64(i*(b.rank+1)), "scan")
			}
		},
		"exscan": func(n int) {
			for i := range n {
				b.out[b.last] = float64(i)
				check(mpi.Exscan(b.ctx, b.world, b.in, b.out, mpi.Sum))
				expect(b.rank == 0 || b.in[b.last] == float64(i*b.rank), "exscan")
			}
		},
		"ibarrier": func(n int) {
			for range n {
				b.wait(b.world.Ibarrier())
			}
		},
		"iallreduce": func(n int) {
			for i := range n {
				b.out[b.last] = float64(i)
				b.wait(mpi.Iallreduce(b.world, b.in, b.out, mpi.Sum))
				expect(b.in[b.last] == float64(i*b.size), "iallreduce")
			}
		},
		"ibcast": func(n int) {
			for i := range n {
				if b.rank == i%b.size {
					b.in[b.last] = float64(i)
				}
				b.wait(mpi.Ibcast(b.world, b.in, i%b.size))
				expect(b.in[b.last] == float64(i), "ibcast")
			}
		},
	}
}

// In these, BYTES is what one rank gets from another, or its part of a reduction's result.
func (b *bench) perRankCollectives() map[string]func(n int) {
	return map[string]func(int){
		"gather": func(n int) {
			for i := range n {
				b.out[b.last] = float64(i)
				check(mpi.Gather(b.ctx, b.world, b.ins, b.out, i%b.size))
				expect(b.rank != i%b.size || b.ins[b.next()*b.doubles+b.last] == float64(i), "gather")
			}
		},
		"scatter": func(n int) {
			for i := range n {
				check(mpi.Scatter(b.ctx, b.world, b.in, b.outs, i%b.size))
				expect(b.in[b.last] == float64(i%b.size+1), "scatter")
			}
		},
		"reducescatter": func(n int) {
			for i := range n {
				for r := range b.size {
					b.outs[r*b.doubles] = float64(i)
				}
				check(mpi.ReduceScatter(b.ctx, b.world, b.in, b.outs, mpi.Sum))
				expect(b.in[0] == float64(i*b.size), "reducescatter")
			}
		},
		"gatherv": func(n int) {
			out, in := b.outs[:b.share(b.rank)], b.shares(b.ins)
			for i := range n {
				out[0] = float64(i)
				check(mpi.GathervInto(b.ctx, b.world, in, out, i%b.size))
				expect(b.rank != i%b.size || in[b.next()][0] == float64(i), "gatherv")
			}
		},
		"scatterv": func(n int) {
			out, in := b.shares(b.outs), b.ins[:b.share(b.rank)]
			for i := range n {
				check(mpi.ScattervInto(b.ctx, b.world, in, out, i%b.size))
				expect(in[0] == float64(i%b.size+1), "scatterv")
			}
		},
		"reducescatterv": func(n int) {
			parts, total := b.shares(b.outs), 0
			for _, part := range parts {
				total += len(part)
			}
			out, in := b.outs[:total], b.ins[:b.share(b.rank)]
			for i := range n {
				for _, part := range parts {
					part[0] = float64(i)
				}
				check(mpi.ReduceScatterv(b.ctx, b.world, in, out, mpi.Sum))
				expect(in[0] == float64(i*b.size), "reducescatterv")
			}
		},
		// In this row and the next, the receivers have to learn the counts.
		"allgatherv": func(n int) {
			out, in := b.outs[:b.share(b.rank)], mpi.Parts[float64]{Data: b.ins}
			for i := range n {
				out[0] = float64(i)
				check(mpi.Allgatherv(b.ctx, b.world, &in, out))
				expect(in.Part(b.next())[0] == float64(i), "allgatherv")
			}
		},
		"alltoallv": func(n int) {
			out, in := b.shares(b.outs), mpi.Parts[float64]{Data: b.ins}
			for i := range n {
				out[b.previous()][0] = float64(i)
				check(mpi.Alltoallv(b.ctx, b.world, &in, out))
				expect(in.Part(b.next())[0] == float64(i), "alltoallv")
			}
		},
		"alltoallw": func(n int) {
			out, in := b.views(b.outs), b.views(b.ins)
			for i := range n {
				b.outs[b.previous()*b.doubles] = float64(i)
				check(b.world.Alltoallw(b.ctx, in, out))
				expect(b.ins[b.next()*b.doubles] == float64(i), "alltoallw")
			}
		},
		"ialltoall": func(n int) {
			out, in := b.outs, b.ins
			for i := range n {
				out[b.previous()*b.doubles] = float64(i)
				b.wait(mpi.Ialltoall(b.world, in, out))
				expect(in[b.next()*b.doubles] == float64(i), "ialltoall")
			}
		},
	}
}

func (b *bench) ringCollectives() map[string]func(n int) {
	return map[string]func(int){
		"neighborgather": func(n int) {
			ring := keep(b, b.ring)
			for i := range n {
				b.out[0] = float64(i + b.rank)
				check(mpi.NeighborAllgather(b.ctx, ring, b.ins, b.out))
				expect(b.ins[b.doubles] == float64(i+b.next()), "neighborgather")
			}
		},
		"neighboralltoall": func(n int) {
			ring := keep(b, b.ring)
			for i := range n {
				b.outs[0], b.outs[b.doubles] = float64(i+b.rank), float64(i+b.rank)
				check(mpi.NeighborAlltoall(b.ctx, ring, b.ins, b.outs))
				expect(b.ins[b.doubles] == float64(i+b.next()), "neighboralltoall")
			}
		},
	}
}
