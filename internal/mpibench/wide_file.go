//go:build wide

package mpibench

import (
	"os"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/obj"
)

// open returns a file in which the ranks' BYTES interleave, in pieces of 64 bytes.
func (b *bench) open() *mpi.File[float64] {
	if b.file != nil {
		return b.file
	}
	var name string
	if b.rank == 0 {
		temp := must(os.CreateTemp("", "mpibench-"))
		name = temp.Name()
		check(temp.Close())
	}
	name = must(obj.Bcast(b.ctx, b.world, name, 0))
	b.file = must(mpi.OpenFile[float64](b.ctx, b.world, name, os.O_RDWR|mpi.DeleteOnClose, 0))
	check(b.file.SetView(b.ctx, int64(64*b.rank), mpi.StridedPattern[float64](1, 8, 8*b.size)))
	b.filewrite(1)
	b.cleanUp = func() {
		b.fileread(1)
		check(b.file.Close(b.ctx))
	}
	return b.file
}

func (b *bench) filewrite(n int) {
	for range n {
		must(b.open().WriteAtAll(b.ctx, b.out[:b.doubles], 0))
	}
}

func (b *bench) fileread(n int) {
	for range n {
		b.in[b.doubles-1] = 0
		must(b.open().ReadAtAll(b.ctx, b.in[:b.doubles], 0))
		expect(b.in[b.doubles-1] == float64(b.rank+1), "a file row")
	}
}
