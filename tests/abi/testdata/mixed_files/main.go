// The Go half of a job in which all ranks use one file in every way. mixed_files.c is the same in C.
package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/tests/abi/testdata/check"
)

const header, pieces, record = 64, 100000, 512

type job struct {
	ctx              context.Context
	world            *mpi.Comm
	rank, size, next int64
	f                *mpi.File[int64]
}

func (j *job) fileSize() int64 {
	bytes := check.Value(j.f.Size())
	check.OK(j.world.Barrier(j.ctx))
	return bytes
}

// viewAs makes this rank see every size-th element, from the given rank's on.
func (j *job) viewAs(owner int64) {
	check.OK(j.f.SetView(j.ctx, header+8*owner, mpi.StridedPattern[int64](1, 1, int(j.size))))
}

func (j *job) piecesOf(owner, salt int64) []int64 {
	values := make([]int64, pieces)
	for i := range values {
		values[i] = salt + int64(i)*j.size + owner
	}
	return values
}

func (j *job) sizesAndOffsets() {
	theirs := []int64{0}
	check.OK(j.f.Preallocate(j.ctx, 2*header))
	check.That(j.fileSize() == 2*header)
	check.OK(j.f.Truncate(j.ctx, header))
	check.That(j.fileSize() == header)
	check.Value(j.f.WriteAt([]int64{100 + j.rank}, j.rank))
	check.OK(j.f.Sync(j.ctx))
	check.Value(j.f.ReadAtAll(j.ctx, theirs, j.next))
	check.That(theirs[0] == 100+j.next)
}

func (j *job) interleavedViews() {
	out, in := j.piecesOf(j.rank, 1), make([]int64, pieces)
	j.viewAs(j.rank)
	check.Value(j.f.WriteAll(j.ctx, out[:pieces/2]))
	request := j.f.IwriteAtAll(out[pieces/2:], pieces/2)
	check.Value(request.Wait(j.ctx))
	j.viewAs(j.next)
	check.Value(j.f.ReadAll(j.ctx, in))
	check.That(slices.Equal(in, j.piecesOf(j.next, 1)))

	// Independent writes, which sieve.
	j.viewAs(j.rank)
	check.Value(j.f.Write(j.piecesOf(j.rank, 2)))
	check.OK(j.f.Sync(j.ctx))
	j.viewAs(j.next)
	check.Value(j.f.Seek(-pieces, io.SeekEnd))
	check.Value(j.f.Read(in))
	check.That(slices.Equal(in, j.piecesOf(j.next, 2)))
}

func (j *job) sharedPointer() {
	ctx, f, mine, got := j.ctx, j.f, []int64{j.rank, j.rank}, []int64{-1, -1}
	check.OK(f.SetView(ctx, 0, mpi.Pattern[int64]{}))
	check.That(check.Value(f.SeekShared(ctx, 3, io.SeekStart)) == 3)
	check.Value(f.WriteOrdered(ctx, mine))
	check.Value(f.WriteShared(ctx, mine[:1]))
	check.OK(f.Sync(ctx))
	check.That(check.Value(f.SharedPosition(ctx)) == 3+3*j.size)
	check.That(check.Value(f.SeekShared(ctx, -3*j.size, io.SeekCurrent)) == 3)
	check.Value(f.ReadOrdered(ctx, got))
	check.That(slices.Equal(got, mine))
	check.Value(f.ReadShared(ctx, got[:1]))
	check.That(check.Value(mpi.AllreduceValue(ctx, j.world, int64(1)<<got[0], mpi.Sum)) == 1<<j.size-1)
}

func (j *job) atomicMode() {
	check.OK(j.f.SetAtomic(j.ctx, true))
	check.That(j.f.Atomic())
	in := make([]int64, record)
	for turn := range int64(20) {
		check.Value(j.f.WriteAt(slices.Repeat([]int64{100*turn + j.rank}, record), 1))
		check.Value(j.f.ReadAt(in, 1))
		check.That(slices.Min(in) == slices.Max(in))
	}
}

func main() {
	check.Main(func(ctx context.Context, world *mpi.Comm) {
		rank, size, name := int64(world.Rank()), int64(world.Size()), filepath.Join(os.Args[1], "data")
		j := &job{ctx: ctx, world: world, rank: rank, size: size, next: (rank + 1) % size}
		j.f = check.Value(mpi.OpenFile[int64](ctx, world, name, os.O_RDWR|os.O_CREATE, 0o600))
		j.sizesAndOffsets()
		j.interleavedViews()
		j.sharedPointer()
		j.atomicMode()
		check.OK(j.f.Close(ctx))
		j.f = check.Value(mpi.OpenFile[int64](ctx, world, name, os.O_RDONLY|mpi.DeleteOnClose, 0))
		check.That(j.fileSize() == header+8*pieces*size)
		check.OK(j.f.Close(ctx))
		_, err := os.Stat(name)
		check.That(errors.Is(err, fs.ErrNotExist))
	})
}
