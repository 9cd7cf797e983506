package mpi

import (
	"cmp"
	"context"
	"io/fs"
	"math"

	"github.com/methane/methane/core/file"
	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/internal/fault"
)

// A File is a file of elements that the ranks of a communicator have open together. It holds
// their bytes as they are in memory, and nothing else. A File[byte] is an io.ReaderAt, an
// io.WriterAt and an io.ReadWriteSeeker.
//
// Offsets count elements of this rank's view, which is the whole file until [File.SetView].
// A collective call that fails on one rank, for a bad argument or a full disk, fails on all,
// and the file stays usable. Errors match the system's too, such as fs.ErrNotExist.
type File[T any] struct {
	file *file.File
	comm *Comm
	size int   // of an element
	err  error // why T cannot be stored
}

// DeleteOnClose is a flag for [OpenFile] (MPI_MODE_DELETE_ON_CLOSE).
const DeleteOnClose = 1 << 30

// OpenFile opens a file as os.OpenFile does (MPI_File_open). It is collective, and all ranks
// name the same file with the same flag. A new file gets the perm of rank 0. With os.O_APPEND, the
// pointers start at the end, and writes still go where they are aimed. If it fails, c stays usable.
func OpenFile[T any](ctx context.Context, c *Comm, name string, flag int, perm fs.FileMode) (*File[T], error) {
	if c == nil {
		return nil, c.fail("open", errNilComm)
	}
	size, bad := storedSize[T]()
	mode := file.Mode{Flag: flag &^ DeleteOnClose, DeleteOnClose: flag&DeleteOnClose != 0}
	opened, err := file.Open(ctx, c.coll, name, mode, perm, bad)
	if err != nil {
		return nil, c.fail("open", err)
	}
	return &File[T]{file: opened, comm: &Comm{comm: opened.Comm(), session: c.session}, size: size}, nil
}

// FileAs returns the same open file with another type of element, such as that of a header.
// The two share their view and their pointers, and closing either closes both.
func FileAs[U, T any](f *File[T]) *File[U] {
	if f == nil {
		return nil
	}
	size, err := storedSize[U]()
	return &File[U]{file: f.file, comm: f.comm, size: max(size, 1), err: err}
}

// DeleteFile removes a file. It is local (MPI_File_delete).
func DeleteFile(name string) error { return noComm.fail("delete", disk.Delete(name)) }

var errNilFile = fault.Arg.Errorf("the file is nil")

// call runs work unless f is nil, and words its result.
func (f *File[T]) call(op string, work func() error) error {
	if f == nil {
		return noComm.fail(op, errNilFile)
	}
	return f.comm.fail(op, work())
}

// Close waits for this rank's accesses and closes the file, also when it fails
// (MPI_File_close). It is collective. Like os.File's, it does not [File.Sync].
//
// Requests that were under way can still be waited for. If ctx ends first, the file is revoked,
// and those that it cuts short fail with [ErrRevoked].
func (f *File[T]) Close(ctx context.Context) error {
	return f.call("close", func() error { return f.file.Close(ctx) })
}

// SetView makes this rank see only the elements that a pattern selects, repeated from the
// byte offset disp on, and puts both pointers at the first (MPI_File_set_view). It is
// collective, and each rank passes its own view.
func (f *File[T]) SetView(ctx context.Context, disp int64, pattern Pattern[T]) error {
	return f.call("set view", func() error {
		spec := view.Spec{Disp: int(disp), Unit: 1, Filetype: pattern.layout}
		return f.file.SetView(ctx, spec, false, cmp.Or(f.err, pattern.err))
	})
}

// ByteOffset returns where in the file an element of the view starts (MPI_File_get_byte_offset).
func (f *File[T]) ByteOffset(off int64) (int64, error) {
	return f.number("byte offset", func() (int, error) {
		return f.file.ByteOffset(bytesIn[T](int(off)))
	})
}

// number is call for work that has a result.
func (f *File[T]) number(op string, work func() (int, error)) (int64, error) {
	var n int
	err := f.call(op, func() (err error) {
		n, err = work()
		return err
	})
	return int64(n), err
}

// Size returns the length of the whole file in bytes (MPI_File_get_size).
func (f *File[T]) Size() (int64, error) {
	return f.number("size", func() (int, error) { return f.file.Size() })
}

// Truncate cuts or extends the file to size bytes. It is collective (MPI_File_set_size).
func (f *File[T]) Truncate(ctx context.Context, size int64) error {
	return f.call("truncate", func() error { return f.file.SetSize(ctx, int(size)) })
}

// Preallocate reserves space for the first size bytes, and extends a shorter file. It is
// collective (MPI_File_preallocate).
func (f *File[T]) Preallocate(ctx context.Context, size int64) error {
	return f.call("preallocate", func() error { return f.file.Preallocate(ctx, int(size)) })
}

// Sync returns when every rank's writes have reached the storage. It is collective
// (MPI_File_sync).
func (f *File[T]) Sync(ctx context.Context) error {
	return f.call("sync", func() error { return f.file.Sync(ctx) })
}

// SetAtomic says whether calls that overlap must appear to happen one after the other, at
// the cost of a lock on the file for each. It is collective (MPI_File_set_atomicity).
func (f *File[T]) SetAtomic(ctx context.Context, atomic bool) error {
	return f.call("set atomicity", func() error { return f.file.SetAtomic(ctx, atomic) })
}

// Atomic returns what [File.SetAtomic] has set (MPI_File_get_atomicity).
func (f *File[T]) Atomic() bool { return f != nil && f.file.Atomic() }

// position runs work on a pointer, given a distance in bytes, and returns where it ends in elements.
func (f *File[T]) position(offset int64, work func(bytes int) (int, error)) (int64, error) {
	bytes := bytesIn[T](int(offset))
	if offset < 0 {
		bytes = -bytesIn[T](int(-max(offset, -math.MaxInt64)))
	}
	return f.number("seek", func() (int, error) {
		at, err := work(bytes)
		return at / f.size, err
	})
}

// Seek moves this rank's pointer by elements, as io.Seeker does (MPI_File_seek).
func (f *File[T]) Seek(offset int64, whence int) (int64, error) {
	return f.position(offset, func(bytes int) (int, error) {
		return f.file.SeekIndividual(bytes, whence)
	})
}

// SeekShared is [File.Seek] for the shared pointer. It is collective, and all ranks pass the
// same (MPI_File_seek_shared).
func (f *File[T]) SeekShared(ctx context.Context, offset int64, whence int) (int64, error) {
	return f.position(offset, func(bytes int) (int, error) {
		return f.file.SeekShared(ctx, bytes, whence)
	})
}

// SharedPosition returns where the shared pointer is. It is not collective
// (MPI_File_get_position_shared).
func (f *File[T]) SharedPosition(ctx context.Context) (int64, error) {
	return f.position(0, func(_ int) (int, error) { return f.file.SharedPosition(ctx) })
}
