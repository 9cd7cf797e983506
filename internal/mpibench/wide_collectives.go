//go:build wide

package mpibench

import "github.com/methane/methane/mpi"

// share is how many elements a rank has in the v rows. It grows with the rank, up to BYTES.
func (b *bench) share(rank int) int { return (b.doubles*(rank+1) + b.size - 1) / b.size }

func (b *bench) shares(buf []float64) (parts [][]float64) {
	for rank := range b.size {
		parts = append(parts, buf[:b.share(rank)])
		buf = buf[b.share(rank):]
	}
	return parts
}

func (b *bench) wait(r mpi.Request) { must(r.Wait(b.ctx)) }

// In the rooted rows, the root moves on by one rank each call.
func (b *bench) wideCollectives() map[string]func(n int) {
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
		"gather": func(n int) {
			in := b.ins[:b.size*b.doubles]
			for i := range n {
				b.out[b.last] = float64(i)
				check(mpi.Gather(b.ctx, b.world, in, b.out, i%b.size))
				expect(b.rank != i%b.size || in[b.next()*b.doubles+b.last] == float64(i), "gather")
			}
		},
		"scatter": func(n int) {
			for i := range n {
				check(mpi.Scatter(b.ctx, b.world, b.in, b.outs[:b.size*b.doubles], i%b.size))
				expect(b.in[b.last] == float64(i%b.size+1), "scatter")
			}
		},
		"scan": func(n int) {
			for i := range n {
				b.out[b.last] = float64(i)
				check(mpi.Scan(b.ctx, b.world, b.in, b.out, mpi.Sum))
				expect(b.in[b.last] == float64(i*(b.rank+1)), "scan")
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
		"ialltoall": func(n int) {
			out, in := b.outs[:b.size*b.doubles], b.ins[:b.size*b.doubles]
			for i := range n {
				out[b.previous()*b.doubles] = float64(i)
				b.wait(mpi.Ialltoall(b.world, in, out))
				expect(in[b.next()*b.doubles] == float64(i), "ialltoall")
			}
		},
	}
}
