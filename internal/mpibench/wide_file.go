//go:build wide

package mpibench

import (
	"os"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/obj"
)

// open returns a file in which the ranks' BYTES interleave, in pieces of 64 bytes.
func (b *bench) open() *mpi.File[float64] {
	var name string
	if b.rank == 0 {
		temp := must(os.CreateTemp("", "mpibench-"))
		name = temp.Name()
		check(temp.Close())
	}
	name = must(obj.Bcast(b.ctx, b.world, name, 0))
	file := must(mpi.OpenFile[float64](b.ctx, b.world, name, os.O_RDWR|mpi.DeleteOnClose, 0))
	check(file.SetView(b.ctx, int64(64*b.rank), mpi.StridedPattern[float64](1, 8, 8*b.size)))
	must(file.WriteAtAll(b.ctx, b.out, 0))
	b.cleanUp = func() {
		b.fileread(1)
		check(file.Close(b.ctx))
	}
	return file
}

func (b *bench) filewrite(n int) {
	file := keep(b, b.open)
	for range n {
		must(file.WriteAtAll(b.ctx, b.out, 0))
	}
}

func (b *bench) fileread(n int) {
	file := keep(b, b.open)
	for range n {
		b.in[b.last] = 0
		must(file.ReadAtAll(b.ctx, b.in, 0))
		expect(b.in[b.last] == float64(b.rank+1), "a file row")
	}
}
