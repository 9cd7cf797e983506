package mpi

import (
	"cmp"
	"context"
	"io"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/file"
)

// A manner is how a file is accessed: reading or writing, and any of the rest.
type manner uint8

const (
	reading manner = 0
	writing manner = 1 << iota
	together
	atOwnPointer
	atSharedPointer
)

func (m manner) name() string {
	if m&writing != 0 {
		return "write"
	}
	return "read"
}

func (f *File[T]) access(m manner, v View, off int64) file.Access {
	buf, err := bufferOf[T](v, m&writing == 0)
	a := file.Access{Write: m&writing != 0, Collective: m&together != 0, Buf: buf, Offset: bytesIn[T](int(off)), Err: cmp.Or(f.err, err)}
	if m&atOwnPointer != 0 {
		a.At = file.Individual
	} else if m&atSharedPointer != 0 {
		a.At = file.Shared
	}
	return a
}

func (f *File[T]) do(ctx context.Context, m manner, v View, off int64) (int, error) {
	if f == nil {
		return 0, f.call(m.name(), nil)
	}
	a := f.access(m, v, off)
	moved, err := f.file.Do(ctx, &a)
	if err == nil && moved < a.Buf.Size {
		return moved / f.size, io.EOF
	}
	return moved / f.size, f.comm.fail(m.name(), err)
}

func (f *File[T]) begin(m manner, v View, off int64) Request {
	if f == nil {
		return Request{ch4.Failed(errNilFile)}
	}
	a := f.access(m, v, off)
	return Request{f.file.Begin(&a)}
}

// ReadAt fills dst from element off on (MPI_File_read_at). Like every blocking read, it
// returns the number of elements read, with io.EOF if the file ends before dst does.
func (f *File[T]) ReadAt(dst []T, off int64) (int, error) {
	return f.do(context.Background(), reading, Slice(dst), off)
}

// WriteAt writes src from element off on (MPI_File_write_at).
func (f *File[T]) WriteAt(src []T, off int64) (int, error) {
	return f.do(context.Background(), writing, Slice(src), off)
}

// Read is [File.ReadAt] at this rank's pointer, which it advances (MPI_File_read).
func (f *File[T]) Read(dst []T) (int, error) {
	return f.do(context.Background(), reading|atOwnPointer, Slice(dst), 0)
}

// Write is [File.WriteAt] at this rank's pointer, which it advances (MPI_File_write).
func (f *File[T]) Write(src []T) (int, error) {
	return f.do(context.Background(), writing|atOwnPointer, Slice(src), 0)
}

// ReadAtAll is the collective form of [File.ReadAt] (MPI_File_read_at_all). Where the ranks'
// views interleave in small pieces, it is the faster. dst may be empty.
func (f *File[T]) ReadAtAll(ctx context.Context, dst []T, off int64) (int, error) {
	return f.do(ctx, reading|together, Slice(dst), off)
}

// WriteAtAll is the collective form of [File.WriteAt] (MPI_File_write_at_all). When it
// returns, every rank's data is in the file.
func (f *File[T]) WriteAtAll(ctx context.Context, src []T, off int64) (int, error) {
	return f.do(ctx, writing|together, Slice(src), off)
}

// ReadAll is the collective form of [File.Read] (MPI_File_read_all).
func (f *File[T]) ReadAll(ctx context.Context, dst []T) (int, error) {
	return f.do(ctx, reading|together|atOwnPointer, Slice(dst), 0)
}

// WriteAll is the collective form of [File.Write] (MPI_File_write_all).
func (f *File[T]) WriteAll(ctx context.Context, src []T) (int, error) {
	return f.do(ctx, writing|together|atOwnPointer, Slice(src), 0)
}

// ReadShared reads at the pointer that all ranks share, and advances it by len(dst) in one
// step (MPI_File_read_shared). The ranks must have the same view.
func (f *File[T]) ReadShared(ctx context.Context, dst []T) (int, error) {
	return f.do(ctx, reading|atSharedPointer, Slice(dst), 0)
}

// WriteShared is like [File.ReadShared], so no two calls write the same elements
// (MPI_File_write_shared).
func (f *File[T]) WriteShared(ctx context.Context, src []T) (int, error) {
	return f.do(ctx, writing|atSharedPointer, Slice(src), 0)
}

// ReadOrdered is [File.ReadShared] by every rank in turn. It is collective
// (MPI_File_read_ordered).
func (f *File[T]) ReadOrdered(ctx context.Context, dst []T) (int, error) {
	return f.do(ctx, reading|together|atSharedPointer, Slice(dst), 0)
}

// WriteOrdered is [File.WriteShared] by every rank in turn. It is collective
// (MPI_File_write_ordered).
func (f *File[T]) WriteOrdered(ctx context.Context, src []T) (int, error) {
	return f.do(ctx, writing|together|atSharedPointer, Slice(src), 0)
}

// ReadViewAt is [File.ReadAt] into a view of memory.
func (f *File[T]) ReadViewAt(ctx context.Context, dst View, off int64) (int, error) {
	return f.do(ctx, reading, dst, off)
}

// WriteViewAt is [File.WriteAt] from a view of memory.
func (f *File[T]) WriteViewAt(ctx context.Context, src View, off int64) (int, error) {
	return f.do(ctx, writing, src, off)
}

// ReadViewAtAll is [File.ReadAtAll] into a view of memory, such as a tile within its border.
func (f *File[T]) ReadViewAtAll(ctx context.Context, dst View, off int64) (int, error) {
	return f.do(ctx, reading|together, dst, off)
}

// WriteViewAtAll is [File.WriteAtAll] from a view of memory.
func (f *File[T]) WriteViewAtAll(ctx context.Context, src View, off int64) (int, error) {
	return f.do(ctx, writing|together, src, off)
}

// IreadAt starts a [File.ReadAt] (MPI_File_iread_at). For every nonblocking read, the
// end of the file is no error, and shows as a smaller Count in the status.
func (f *File[T]) IreadAt(dst []T, off int64) Request {
	return f.begin(reading, Slice(dst), off)
}

// IwriteAt starts a [File.WriteAt] (MPI_File_iwrite_at).
func (f *File[T]) IwriteAt(src []T, off int64) Request {
	return f.begin(writing, Slice(src), off)
}

// Iread starts a [File.Read] (MPI_File_iread).
func (f *File[T]) Iread(dst []T) Request {
	return f.begin(reading|atOwnPointer, Slice(dst), 0)
}

// Iwrite starts a [File.Write] (MPI_File_iwrite).
func (f *File[T]) Iwrite(src []T) Request {
	return f.begin(writing|atOwnPointer, Slice(src), 0)
}

// IreadAtAll starts a [File.ReadAtAll] (MPI_File_iread_at_all).
func (f *File[T]) IreadAtAll(dst []T, off int64) Request {
	return f.begin(reading|together, Slice(dst), off)
}

// IwriteAtAll starts a [File.WriteAtAll] (MPI_File_iwrite_at_all).
func (f *File[T]) IwriteAtAll(src []T, off int64) Request {
	return f.begin(writing|together, Slice(src), off)
}

// IreadAll starts a [File.ReadAll] (MPI_File_iread_all).
func (f *File[T]) IreadAll(dst []T) Request {
	return f.begin(reading|together|atOwnPointer, Slice(dst), 0)
}

// IwriteAll starts a [File.WriteAll] (MPI_File_iwrite_all).
func (f *File[T]) IwriteAll(src []T) Request {
	return f.begin(writing|together|atOwnPointer, Slice(src), 0)
}

// IreadShared starts a [File.ReadShared] (MPI_File_iread_shared). It claims its place
// before it returns.
func (f *File[T]) IreadShared(dst []T) Request {
	return f.begin(reading|atSharedPointer, Slice(dst), 0)
}

// IwriteShared starts a [File.WriteShared] (MPI_File_iwrite_shared).
func (f *File[T]) IwriteShared(src []T) Request {
	return f.begin(writing|atSharedPointer, Slice(src), 0)
}
