// Package file holds MPI's parallel files. It is untyped, and serves every front end.
//
// A file holds the program's bytes and nothing else. Each rank sees it through a view
// (view.go). An independent access gathers small pieces into one system call (sieve.go),
// and a collective one first trades them between ranks (twophase.go). Hosts may
// each have their own cache of the file (cache.go), and even their own locks (lock.go).
//
// A collective call that fails on one rank, for a bad argument or a full disk, fails on
// all, and the file stays usable.
package file

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/internal/fault"
)

// A File is a file that the ranks of a communicator have open together. Its methods are
// safe from any goroutine.
type File struct {
	comm   *coll.Comm
	mode   Mode
	disk   disk
	shared *rma.Window // the shared pointer, and the lock of atomic.go

	locksAreShared bool // every rank sees the others' fcntl locks
	atomicTurn     turn // held with the window's lock, which does not tell goroutines apart

	life    context.Context // of nonblocking accesses
	endLife context.CancelCauseFunc

	mu      sync.Mutex
	users   int           // calls and requests under way
	idle    chan struct{} // made by Close, and closed when there are no users
	view    *view
	pointer int // in bytes of the view
	atomic  bool
	// unsettled is set once a call has failed while another rank may still change the file
	// for it. That could undo a later write of this rank.
	unsettled error
}

var errClosed = fault.Closed.Errorf("the file has been closed")

// enter keeps the file open until leave.
func (f *File) enter() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idle != nil {
		return errClosed
	}
	f.users++
	return nil
}

func (f *File) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.users--; f.users == 0 && f.idle != nil {
		close(f.idle)
	}
}

// bar refuses new users, and reports whether it is the first to.
func (f *File) bar() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.idle != nil {
		return false
	}
	if f.idle = make(chan struct{}); f.users == 0 {
		close(f.idle)
	}
	return true
}

func (f *File) collective(ctx context.Context, name string, work func(*coll.Call) error) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.leave()
	return f.comm.Run(ctx, name, work)
}

// Comm returns the file's own communicator, for its name, group and ranks.
func (f *File) Comm() *ch4.Comm { return f.comm.Comm }

// Mode returns the mode that the file was opened with.
func (f *File) Mode() Mode { return f.mode }

// Close waits for this rank's accesses and closes the file, also when it fails. It is
// collective: afterwards any rank that opens the file sees all that was written.
//
// If ctx ends first, the file is revoked. Accesses under way then end as soon as the system
// lets them, and keep their buffers until they have.
func (f *File) Close(ctx context.Context) error {
	if !f.bar() {
		return errClosed
	}
	select {
	case <-f.idle:
	case <-ctx.Done():
		if f.abandon(ctx.Err()) {
			f.deleteAnyway()
			return ctx.Err()
		}
	}
	closing := f.disk.close()
	err := f.comm.Run(ctx, "close", func(k *coll.Call) error { return k.Unanimous(closing) })
	if err != nil {
		f.deleteAnyway()
	} else if f.mode.DeleteOnClose {
		err = f.deleteTogether(ctx)
	}
	return cmp.Or(err, f.closeShared(ctx), f.comm.Close())
}

func (f *File) deleteTogether(ctx context.Context) error {
	var failure error
	if f.comm.Rank() == 0 {
		failure = Delete(f.disk.path)
	}
	err := f.comm.Run(ctx, "close", func(k *coll.Call) error { return k.Unanimous(failure) })
	if f.disk.kind.caches() {
		refreshPath(f.disk.path) // or this host would go on seeing the name
	}
	return err
}

// deleteAnyway honours DeleteOnClose when Close has failed.
func (f *File) deleteAnyway() {
	if f.mode.DeleteOnClose && f.comm.Rank() == 0 {
		_ = Delete(f.disk.path) // Close reports the first error
	}
}

// abandon has the file released after its users, and reports whether there are any.
func (f *File) abandon(cause error) bool {
	select {
	case <-f.idle:
		return false
	default:
	}
	f.endLife(fault.Revoked.Errorf("the file was closed during the access: %v", cause))
	f.comm.RevokeAfter("close", cause)
	f.shared.Comm().RevokeAfter("close", cause)
	go func() {
		<-f.idle
		f.shared.Abandon(cause)
		_, _ = f.disk.close(), f.comm.Close() // Close has reported the cause
	}()
	return true
}

// Delete removes a file. It is local.
func Delete(name string) error {
	refreshPath(name)
	if err := unix.Unlink(name); err != nil {
		return classify(&fs.PathError{Op: "remove", Path: name, Err: err})
	}
	return nil
}

// Size returns the bytes in the whole file. It is local.
func (f *File) Size() (int, error) {
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	return f.disk.size()
}

// SetSize cuts or extends the file to so many bytes, and is collective.
func (f *File) SetSize(ctx context.Context, size int) error {
	return f.resize(ctx, "truncate", size, f.disk.truncate)
}

// Preallocate reserves space for the first so many bytes, and extends a shorter file. It
// is collective.
func (f *File) Preallocate(ctx context.Context, size int) error {
	return f.resize(ctx, "preallocate", size, f.disk.preallocate)
}

func (f *File) resize(ctx context.Context, name string, size int, act func(size int) error) error {
	bad := cmp.Or(f.permits(true), f.checkSeekable())
	if size < 0 {
		bad = fault.Arg.Errorf("the size is %d", size)
	}
	return f.collective(ctx, name, func(k *coll.Call) error {
		if err := f.comm.Revoked(); err != nil { // rank 0 will not act, so later writes are safe
			return err
		}
		_, err := atRoot(f, k, size, "sizes", bad, func() (int, error) { return 0, act(size) })
		f.unsettleIfRevoked(err)
		return err
	})
}

// unsettleIfRevoked takes the result of a step in which other ranks change the file for this
// one. If a revocation has cut that short they may still be at it, so later writes are refused.
func (f *File) unsettleIfRevoked(err error) {
	if err == nil {
		return
	}
	revocation := f.comm.Revoked()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unsettled = cmp.Or(f.unsettled, revocation)
}

// Sync returns when all ranks' writes have reached the storage, and this rank sees what
// other openings had synced before. It is collective.
func (f *File) Sync(ctx context.Context) error {
	return f.collective(ctx, "sync", func(k *coll.Call) error { return k.Unanimous(f.disk.sync()) })
}

func (f *File) permits(write bool) error {
	switch {
	case write && f.mode.access() == os.O_RDONLY:
		return fault.Permission.Errorf("the file is open for reading only")
	case !write && f.mode.access() == os.O_WRONLY:
		return fault.Permission.Errorf("the file is open for writing only")
	}
	return nil
}

func (f *File) checkSeekable() error {
	if f.mode.Sequential {
		return fault.Unsupported.Errorf("a sequential file has only its shared pointer")
	}
	return nil
}

// classify gives the error of a system call its class. The errno stays inside.
func classify(err error) error {
	if err == nil {
		return nil
	}
	class := fault.IO
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.ENOSPC, unix.EDQUOT, unix.EFBIG:
		class = fault.NoSpace
	case unix.ENOENT, unix.ENOTDIR:
		class = fault.NoFile
	case unix.EEXIST:
		class = fault.FileExists
	case unix.EACCES, unix.EPERM, unix.EROFS:
		class = fault.Permission
	case unix.EOPNOTSUPP, unix.ENOSYS, unix.ENOLCK:
		class = fault.Unsupported
	}
	return class.Errorf("%w", err)
}
