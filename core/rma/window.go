// Package rma holds MPI's one-sided communication. It is untyped, and serves every front end.
//
// This package owns a window's life (window.go), its epochs (epoch.go, active.go, passive.go) and
// the checks of an access (issue.go). A backend moves the data and takes the locks, and backend.go
// chooses one for each target: shared-memory RMA (package shm) or active messages (package am).
// Beside messages, ranks of one host use locks and inboxes in shared memory, and the kernel's copies (near.go).
//
// A call whose context ends while it waits leaves work half done at the target, so it revokes the
// window. So does the death of a rank that a fence or a start waits for, or that holds a lock which
// another rank wants. A rank that has met a revocation opens no more epochs.
package rma

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/rma/am"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A Flavor says where a window's memory comes from.
type Flavor uint8

// The flavors.
const (
	Allocated Flavor = iota // the runtime, zeroed and aligned to a page (MPI_Win_allocate)
	Shared                  // the same, and every rank maps all of it (MPI_Win_allocate_shared)
	User                    // the caller (MPI_Win_create)
	Dynamic                 // [Window.Attach] (MPI_Win_create_dynamic)
)

// A Spec describes one rank's part of a window.
type Spec struct {
	Name   string // of the communicator and the call, in errors; the default is "window"
	Flavor Flavor
	Base   mem.Pointer // of a User window
	Size   int         // in bytes, and not negative; 0 for a Dynamic window
	Unit   int         // the bytes in one step of a displacement; positive
	// Spread lets the parts of a Shared window start on pages of their own, if all ranks
	// ask for it. Otherwise each follows the last (alloc_shared_noncontig).
	Spread bool
	// Element is the type of a Go rank's elements. The types of all ranks must match, and a C
	// rank's datatype.Any matches every other.
	Element datatype.Signature
	Err     error // a bad argument that the front end has found
}

// A Window is memory that the ranks of a communicator expose to each other. Its methods
// are safe from any goroutine, but none may be running when it is freed.
type Window struct {
	targets []target
	remote  []*target // those that are not reached through shared memory, by rank
	epochs  epochs
	// copied is set by the first put or get in shared memory. Until then a flush needs no memory
	// fence, since an update is one itself.
	copied   atomic.Bool
	allHeld  int // LockAll holds the locks of so many of the lowest ranks
	started  startEpoch
	exposure exposureEpoch

	comm   *coll.Comm
	flavor Flavor
	am     *am.Target // serves the other ranks' active messages, if they send any
}

// New makes a window, and is collective. Memory that cannot be had is fault.NoMemory on
// all ranks, and c stays usable.
func New(ctx context.Context, c *coll.Comm, spec Spec) (*Window, error) {
	name := cmp.Or(spec.Name, "window")
	if spec.Err == nil && c.IsInter() {
		spec.Err = fault.Arg.Errorf("a window needs an intracommunicator; merge this one first")
	}
	if spec.Err != nil {
		return nil, c.Run(ctx, name, func(*coll.Call) error { return spec.Err })
	}
	own, err := construct.Dup(ctx, c, name)
	if err != nil {
		return nil, err
	}
	// The hold keeps shared memory mapped until Free, even past the end of the session.
	if err := own.Hold(ch4.Service); err != nil {
		return nil, errors.Join(err, own.Close())
	}
	w := &Window{comm: coll.New(own, false), flavor: spec.Flavor, epochs: epochs{comm: own}}
	err = w.comm.Run(ctx, name, func(k *coll.Call) error { return w.connect(k, spec) })
	if err != nil {
		w.release()
		return nil, err
	}
	return w, nil
}

// Comm returns the window's own communicator, for its name, group and ranks.
func (w *Window) Comm() *ch4.Comm { return w.comm.Comm }

// Collectives returns the same communicator, for a file that is built on the window.
func (w *Window) Collectives() *coll.Comm { return w.comm }

// Flavor returns the flavor that the window was made with.
func (w *Window) Flavor() Flavor { return w.flavor }

// Part describes a rank's memory (MPI_Win_shared_query). Base is nil unless this process maps it.
func (w *Window) Part(rank int) (base mem.Pointer, size, unit int, err error) {
	t, err := w.target(rank)
	if err != nil {
		return nil, 0, 0, err
	}
	return t.base, t.size, t.unit, nil
}

func (w *Window) target(rank int) (*target, error) {
	if w.epochs.has(freed) {
		return nil, errFreed
	}
	if uint(rank) >= uint(len(w.targets)) {
		return nil, fault.Rank.Errorf("%d is not between 0 and %d", rank, len(w.targets)-1)
	}
	return &w.targets[rank], nil
}

// Attach exposes size bytes at base, from the given byte offset of a Dynamic window on.
// For MPI_Win_attach, the offset is the address.
func (w *Window) Attach(base mem.Pointer, size, offset int) error {
	if err := w.checkDynamic(); err != nil {
		return err
	}
	return w.am.Attach(base, size, offset)
}

// Detach undoes the Attach at an offset. Accesses to that memory must have completed or failed.
func (w *Window) Detach(offset int) error {
	if err := w.checkDynamic(); err != nil {
		return err
	}
	return w.am.Detach(offset)
}

func (w *Window) checkDynamic() error {
	if w.flavor != Dynamic {
		return fault.Flavor.Errorf("memory can be attached to a dynamic window only")
	}
	return w.epochs.check(freed)
}

// Free completes this rank's accesses, waits for the other ranks, and releases the
// window. It is collective. With a lock, a start or a post still open it returns
// fault.Epoch and does nothing; after any other error the window is gone all the same.
func (w *Window) Free(ctx context.Context) error {
	if err := w.checkNoEpoch(); err != nil {
		return err
	}
	defer w.release()
	return w.synchronize(ctx)
}

// Abandon revokes the window, so that no rank waits for this one, and releases it here.
func (w *Window) Abandon(cause error) {
	if !w.epochs.has(freed) {
		w.comm.Revoke(cause)
		// These only collect the messages that the revocation has ended.
		_ = w.complete(context.Background(), false, everyTarget)
		_ = w.Wait(context.Background())
		w.release()
	}
}

func (w *Window) release() {
	if w.epochs.state.Swap(freed)&freed != 0 {
		return
	}
	for rank := range w.targets {
		w.targets[rank].epoch.Store(closed)
	}
	if w.am != nil {
		w.am.Stop()
	}
	_ = w.comm.Close() // it carries no messages of the program's, so none can have leaked
	w.comm.Release()
}
