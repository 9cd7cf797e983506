package mpibench

import "github.com/methane/methane/mpi"

// strided's operation is an exchange of every other element of the buffers.
func (b *bench) strided(n int) {
	out, in := mpi.Strided(b.out, b.doubles, 1, 2), mpi.Strided(b.in, b.doubles, 1, 2)
	last := 2 * (b.doubles - 1)
	for i := range n {
		b.out[last] = float64(i + b.rank)
		must(b.world.SendrecvView(b.ctx, out, b.peer, in, b.peer, 0))
		expect(b.in[last] == float64(i+b.peer) && b.in[1] == 0, "strided")
	}
}
