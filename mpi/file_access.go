package mpi

import (
	"cmp"
	"context"
	"io"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/file"
)

func (f *File[T]) access(how file.Manner, v View, off int64) file.Access {
	buf, err := bufferOf[T](v, how&file.Write == 0)
	return file.Access{How: how, Buf: buf, Offset: bytesIn[T](int(off)), Err: cmp.Or(f.err, err)}
}

func (f *File[T]) do(ctx context.Context, how file.Manner, v View, off int64) (int, error) {
	if f == nil {
		return 0, f.call(how.String(), nil)
	}
	a := f.access(how, v, off)
	moved, err := f.file.Do(ctx, &a)
	if err == nil && moved < a.Buf.Size {
		return moved / f.size, io.EOF
	}
	return moved / f.size, f.comm.fail(how.String(), err)
}

func (f *File[T]) begin(how file.Manner, v View, off int64) Request {
	if f == nil {
		return Request{ch4.Failed(errNilFile)}
	}
	a := f.access(how, v, off)
	return Request{f.file.Begin(&a)}
}

// ReadAt fills dst from element off on (MPI_File_read_at). Like every blocking read, it
// returns the number of elements read, with io.EOF if the file ends before dst does.
func (f *File[T]) ReadAt(dst []T, off int64) (int, error) {
	return f.ReadViewAt(context.Background(), Slice(dst), off)
}

// WriteAt writes src from element off on (MPI_File_write_at).
func (f *File[T]) WriteAt(src []T, off int64) (int, error) {
	return f.WriteViewAt(context.Background(), Slice(src), off)
}

// Read is [File.ReadAt] at this rank's pointer, which it advances (MPI_File_read).
func (f *File[T]) Read(dst []T) (int, error) {
	return f.do(context.Background(), file.Read, Slice(dst), 0)
}

// Write is [File.WriteAt] at this rank's pointer, which it advances (MPI_File_write).
func (f *File[T]) Write(src []T) (int, error) {
	return f.do(context.Background(), file.Write, Slice(src), 0)
}

// ReadAtAll is the collective form of [File.ReadAt] (MPI_File_read_at_all). Where the ranks'
// views interleave in small pieces, it is the faster. dst may be empty.
func (f *File[T]) ReadAtAll(ctx context.Context, dst []T, off int64) (int, error) {
	return f.ReadViewAtAll(ctx, Slice(dst), off)
}

// WriteAtAll is the collective form of [File.WriteAt] (MPI_File_write_at_all). When it
// returns, every rank's data is in the file.
func (f *File[T]) WriteAtAll(ctx context.Context, src []T, off int64) (int, error) {
	return f.WriteViewAtAll(ctx, Slice(src), off)
}

// ReadAll is the collective form of [File.Read] (MPI_File_read_all).
func (f *File[T]) ReadAll(ctx context.Context, dst []T) (int, error) {
	return f.do(ctx, file.Read|file.Collective, Slice(dst), 0)
}

// WriteAll is the collective form of [File.Write] (MPI_File_write_all).
func (f *File[T]) WriteAll(ctx context.Context, src []T) (int, error) {
	return f.do(ctx, file.Write|file.Collective, Slice(src), 0)
}

// ReadShared reads at the pointer that all ranks share, and advances it by len(dst) in one
// step (MPI_File_read_shared). The ranks must have the same view.
func (f *File[T]) ReadShared(ctx context.Context, dst []T) (int, error) {
	return f.do(ctx, file.Read|file.AtShared, Slice(dst), 0)
}

// WriteShared is like [File.ReadShared], so no two calls write the same elements
// (MPI_File_write_shared).
func (f *File[T]) WriteShared(ctx context.Context, src []T) (int, error) {
	return f.do(ctx, file.Write|file.AtShared, Slice(src), 0)
}

// ReadOrdered is [File.ReadShared] by every rank in turn. It is collective
// (MPI_File_read_ordered).
func (f *File[T]) ReadOrdered(ctx context.Context, dst []T) (int, error) {
	return f.do(ctx, file.Read|file.Collective|file.AtShared, Slice(dst), 0)
}

// WriteOrdered is [File.WriteShared] by every rank in turn. It is collective
// (MPI_File_write_ordered).
func (f *File[T]) WriteOrdered(ctx context.Context, src []T) (int, error) {
	return f.do(ctx, file.Write|file.Collective|file.AtShared, Slice(src), 0)
}

// ReadViewAt is [File.ReadAt] into a view of memory.
func (f *File[T]) ReadViewAt(ctx context.Context, dst View, off int64) (int, error) {
	return f.do(ctx, file.Read|file.AtOffset, dst, off)
}

// WriteViewAt is [File.WriteAt] from a view of memory.
func (f *File[T]) WriteViewAt(ctx context.Context, src View, off int64) (int, error) {
	return f.do(ctx, file.Write|file.AtOffset, src, off)
}

// ReadViewAtAll is [File.ReadAtAll] into a view of memory, such as a tile within its border.
func (f *File[T]) ReadViewAtAll(ctx context.Context, dst View, off int64) (int, error) {
	return f.do(ctx, file.Read|file.Collective|file.AtOffset, dst, off)
}

// WriteViewAtAll is [File.WriteAtAll] from a view of memory.
func (f *File[T]) WriteViewAtAll(ctx context.Context, src View, off int64) (int, error) {
	return f.do(ctx, file.Write|file.Collective|file.AtOffset, src, off)
}

// IreadAt starts a [File.ReadAt] (MPI_File_iread_at). For every nonblocking read, the
// end of the file is no error, and shows as a smaller Count in the status.
func (f *File[T]) IreadAt(dst []T, off int64) Request {
	return f.begin(file.Read|file.AtOffset, Slice(dst), off)
}

// IwriteAt starts a [File.WriteAt] (MPI_File_iwrite_at).
func (f *File[T]) IwriteAt(src []T, off int64) Request {
	return f.begin(file.Write|file.AtOffset, Slice(src), off)
}

// Iread starts a [File.Read] (MPI_File_iread).
func (f *File[T]) Iread(dst []T) Request {
	return f.begin(file.Read, Slice(dst), 0)
}

// Iwrite starts a [File.Write] (MPI_File_iwrite).
func (f *File[T]) Iwrite(src []T) Request {
	return f.begin(file.Write, Slice(src), 0)
}

// IreadAtAll starts a [File.ReadAtAll] (MPI_File_iread_at_all).
func (f *File[T]) IreadAtAll(dst []T, off int64) Request {
	return f.begin(file.Read|file.Collective|file.AtOffset, Slice(dst), off)
}

// IwriteAtAll starts a [File.WriteAtAll] (MPI_File_iwrite_at_all).
func (f *File[T]) IwriteAtAll(src []T, off int64) Request {
	return f.begin(file.Write|file.Collective|file.AtOffset, Slice(src), off)
}

// IreadAll starts a [File.ReadAll] (MPI_File_iread_all).
func (f *File[T]) IreadAll(dst []T) Request {
	return f.begin(file.Read|file.Collective, Slice(dst), 0)
}

// IwriteAll starts a [File.WriteAll] (MPI_File_iwrite_all).
func (f *File[T]) IwriteAll(src []T) Request {
	return f.begin(file.Write|file.Collective, Slice(src), 0)
}

// IreadShared starts a [File.ReadShared] (MPI_File_iread_shared). It claims its place
// before it returns.
func (f *File[T]) IreadShared(dst []T) Request {
	return f.begin(file.Read|file.AtShared, Slice(dst), 0)
}

// IwriteShared starts a [File.WriteShared] (MPI_File_iwrite_shared).
func (f *File[T]) IwriteShared(src []T) Request {
	return f.begin(file.Write|file.AtShared, Slice(src), 0)
}
