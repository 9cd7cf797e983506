//go:build wide

package mpibench

import "github.com/methane/methane/mpi"

const burst = 4

// burst is a stream that is short enough for the longest messages.
func (b *bench) burst(n int) { b.sendSeveral(n, burst) }

// ssend is a ping-pong of synchronous sends.
func (b *bench) ssend(n int) {
	for i := range n {
		if i%2 == b.rank {
			b.in[b.last] = float64(i)
			check(mpi.Ssend(b.ctx, b.world, b.in, b.peer, 0))
		} else {
			must(mpi.Recv(b.ctx, b.world, b.in, b.peer, 0))
		}
		expect(b.in[b.last] == float64(i), "ssend")
	}
}

// In exchange and the rest, an operation is a message from every rank to the next.
func (b *bench) exchange(n int) {
	for i := range n {
		b.out[b.last] = float64(i)
		must(mpi.Sendrecv(b.ctx, b.world, b.out, b.next(), b.in, b.previous(), 0))
		expect(b.in[b.last] == float64(i), "exchange")
	}
}

func (b *bench) iexchange(n int) {
	var reqs [2]mpi.Request
	for i := range n {
		b.out[b.last] = float64(i)
		reqs[0] = mpi.Irecv(b.world, b.in, b.previous(), 0)
		reqs[1] = mpi.Isend(b.world, b.out, b.next(), 0)
		check(mpi.WaitAll(b.ctx, reqs[:], nil))
		expect(b.in[b.last] == float64(i), "iexchange")
	}
}

func (b *bench) persistent(n int) {
	plan := b.world.NewPlan()
	plan.Recv(mpi.Slice(b.in), b.previous(), 0)
	plan.Send(mpi.Slice(b.out), b.next(), 0)
	for i := range n {
		b.out[b.last] = float64(i)
		check(plan.Run(b.ctx))
		expect(b.in[b.last] == float64(i), "persistent")
	}
	check(plan.Close())
}
