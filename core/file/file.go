// Package file holds MPI's parallel files. It is untyped, and serves every front end.
//
// This package owns an open file's state, and all that the ranks do together. An access claims its
// place in this rank's view (access.go, pointer.go, package view). It then goes to the file system
// alone (package disk), or first through aggregators (package twophase).
//
// A collective call that fails on one rank, for a bad argument or a full disk, fails on
// all, and the file stays usable.
package file

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/internal/fault"
)

// A File is a file that the ranks of a communicator have open together. Its methods are
// safe from any goroutine.
type File struct {
	comm           *coll.Comm // which is also the window's, so that one revocation ends both
	mode           Mode
	disk           disk.Disk
	shared         sharedState
	locksAreShared bool // every rank sees the others' fcntl locks
	atomic         atomic.Bool
	gathered       []byte // belongs to the collective that has its turn on comm

	life    context.Context // of nonblocking accesses
	endLife context.CancelCauseFunc

	closed  atomic.Bool
	users   atomic.Int32    // calls and requests under way, and 1 until Close
	idle    context.Context // ends when there are no users
	setIdle context.CancelFunc

	mu      sync.Mutex
	view    *view.View
	pointer int // the individual one, in bytes of the view
	// noWrites is set once a revocation has cut short a call in which other ranks change the file
	// for this one. They may still be at it, and could undo a later write of this rank.
	noWrites error
}

var errClosed = fault.Closed.Errorf("the file has been closed")

// enter keeps the file open until leave.
func (f *File) enter() error {
	f.users.Add(1)
	if f.closed.Load() {
		f.leave()
		return errClosed
	}
	return nil
}

func (f *File) leave() {
	if f.users.Add(-1) == 0 {
		f.setIdle()
	}
}

// local runs a call that involves no other rank's program.
func (f *File) local(work func() (int, error)) (int, error) {
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	return work()
}

// collective runs a call that all ranks make.
func (f *File) collective(ctx context.Context, name string, work func(*coll.Call) error) error {
	_, err := f.local(func() (int, error) { return 0, f.comm.Run(ctx, name, work) })
	return err
}

// Comm returns the file's own communicator, for its name, group and ranks.
func (f *File) Comm() *ch4.Comm { return f.comm.Comm }

// Size returns the bytes in the whole file. It is local.
func (f *File) Size() (int, error) { return f.local(f.disk.Size) }

// SetSize cuts or extends the file to so many bytes, and is collective.
func (f *File) SetSize(ctx context.Context, size int) error {
	return f.resize(ctx, "truncate", size, f.disk.Truncate)
}

// Preallocate reserves space for the first so many bytes, and extends a shorter file. It
// is collective.
func (f *File) Preallocate(ctx context.Context, size int) error {
	return f.resize(ctx, "preallocate", size, f.disk.Preallocate)
}

func (f *File) resize(ctx context.Context, name string, size int, act func(size int) error) error {
	bad := f.mode.permits(Write)
	if size < 0 {
		bad = fault.Arg.Errorf("the size is %d", size)
	}
	return f.collective(ctx, name, func(k *coll.Call) error {
		if err := f.comm.Revoked(); err != nil { // rank 0 will not act, so later writes are safe
			return err
		}
		err := agreeOn(f, k, size, "sizes", bad)
		_, err = f.atRoot(k, err, func() (int, error) { return 0, act(size) })
		f.stopWritesIfRevoked(err)
		return err
	})
}

// stopWritesIfRevoked takes the result of a call in which other ranks change the file for this one.
func (f *File) stopWritesIfRevoked(err error) {
	if err == nil {
		return
	}
	revocation := f.comm.Revoked()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noWrites = cmp.Or(f.noWrites, revocation)
}

// Sync returns when all ranks' writes have reached the storage, and this rank sees what
// other openings had synced before. It is collective.
func (f *File) Sync(ctx context.Context) error {
	return f.collective(ctx, "sync", func(k *coll.Call) error {
		return f.unanimous(k, f.disk.Sync())
	})
}

// SetAtomic says whether accesses that overlap must appear to happen one after the other.
// It is collective.
func (f *File) SetAtomic(ctx context.Context, atomic bool) error {
	return f.collective(ctx, "set atomicity", func(k *coll.Call) error {
		err := agreeOn(f, k, atomic, "atomicities", nil)
		if err == nil {
			f.atomic.Store(atomic)
		}
		return err
	})
}

// Atomic returns what SetAtomic has set.
func (f *File) Atomic() bool { return f.atomic.Load() }
