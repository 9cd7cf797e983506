package mpi

import (
	"context"
	"math"

	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A Win is a window: a slice on each rank of a communicator, which the others read and
// update without that rank's help. Offsets count elements or, at a C rank, its displacement unit.
//
// An access needs an epoch, from [Win.Fence], [Win.WithLock], [Win.Lock], [Win.LockAll] or
// [Win.Start], and is complete at its target when the epoch ends. Epochs belong to the
// process: within one, any number of goroutines may make accesses.
//
// A window has its own messages, and outlives its communicator. If a context ends while a
// call waits for another rank, the window is revoked, except in [Win.Wait].
type Win[T any] struct {
	window    *rma.Window
	comm      *Comm
	local     []T
	isInteger bool
}

// AllocWin returns a window with n zeroed elements on this rank (MPI_Win_allocate). It is
// collective, and n may differ between ranks. This is the fastest kind: if all ranks are
// on one host, accesses are loads, stores and atomic instructions.
//
// Memory that cannot be had is [ErrNoMemory] on every rank, and c stays usable.
func AllocWin[T any](ctx context.Context, c *Comm, n int) (*Win[T], error) {
	return newWin[T](ctx, c, rma.Spec{Flavor: rma.Allocated}, n)
}

// AllocSharedWin is like [AllocWin] for ranks on one host, such as those of
// [Comm.SplitNode], and lets each use the others' elements through [Win.Shared]
// (MPI_Win_allocate_shared).
func AllocSharedWin[T any](ctx context.Context, c *Comm, n int) (*Win[T], error) {
	return newWin[T](ctx, c, rma.Spec{Flavor: rma.Shared}, n)
}

// NewWin returns a window over buf, which it keeps until [Win.Free] (MPI_Win_create). It is
// collective.
func NewWin[T any](ctx context.Context, c *Comm, buf []T) (*Win[T], error) {
	return newWin[T](ctx, c, rma.Spec{Flavor: rma.User, Base: mem.Base(buf)}, len(buf))
}

// NewDynamicWin returns a window that is empty until its ranks call [Win.Attach]
// (MPI_Win_create_dynamic). It is collective.
func NewDynamicWin[T any](ctx context.Context, c *Comm) (*Win[T], error) {
	return newWin[T](ctx, c, rma.Spec{Flavor: rma.Dynamic}, 0)
}

func newWin[T any](ctx context.Context, c *Comm, spec rma.Spec, n int) (*Win[T], error) {
	if c == nil {
		return nil, c.fail("window", errNilComm)
	}
	spec.Unit, spec.Err = storedSize[T]()
	if spec.Err == nil && n < 0 {
		spec.Err = fault.Count.Errorf("%d elements", n)
	}
	spec.Size, spec.Element = bytesIn[T](n), datatype.Of[T]().Signature
	window, err := rma.New(ctx, c.coll, spec)
	if err != nil {
		return nil, c.fail("window", err)
	}
	w := &Win[T]{window: window, comm: &Comm{comm: window.Comm(), session: c.session}}
	w.isInteger = datatype.Of[T]().Kind <= datatype.Int64
	w.local, err = w.part(c.Rank())
	return w, err
}

// storedSize returns the size of T, if a window or a file can hold it.
func storedSize[T any]() (int, error) {
	e := datatype.Of[T]()
	if e.Err == nil && e.Size == 0 {
		return 0, fault.Type.Errorf("%T has no size", *new(T))
	}
	return e.Size, e.Err
}

// bytesIn returns the size of n elements: -1 for a negative n, and the largest int if it
// overflows.
func bytesIn[T any](n int) int {
	switch size := mem.SizeOf[T](); {
	case n < 0:
		return -1
	case size > 0 && n > math.MaxInt/size:
		return math.MaxInt
	default:
		return n * size
	}
}

// part returns a rank's elements, or nil if they are not mapped here.
func (w *Win[T]) part(rank int) ([]T, error) {
	base, size, _, err := w.window.Part(rank)
	if base == nil || size == 0 {
		return nil, err
	}
	// The memory is a []T of the caller's, or is mapped until Free, and T holds no pointers.
	return mem.Slice[T](base, size/mem.SizeOf[T]()), nil
}

var errNilWin = fault.Arg.Errorf("the window is nil")

// call runs f unless w is nil, and words its result.
func (w *Win[T]) call(op string, f func() error) error {
	if w == nil {
		return noComm.fail(op, errNilWin)
	}
	return w.comm.fail(op, f())
}

// Local returns this rank's elements. They are valid until [Win.Free], even if the session
// is closed first.
func (w *Win[T]) Local() []T {
	if w == nil {
		return nil
	}
	return w.local
}

// Len returns the number of elements that a rank has. It is 0 for a rank outside the
// window, and in a dynamic window.
func (w *Win[T]) Len(rank int) int {
	if w == nil {
		return 0
	}
	_, size, _, _ := w.window.Part(rank) // which is 0 with an error
	return size / mem.SizeOf[T]()
}

// Shared returns a rank's elements in a window from [AllocSharedWin], for plain loads and
// stores (MPI_Win_shared_query). They are valid until [Win.Free]. Order the ranks' use of
// them with [Win.Fence], or with locks.
func (w *Win[T]) Shared(rank int) (part []T, err error) {
	err = w.call("shared", func() error {
		if w.window.Flavor() != rma.Shared {
			return fault.Flavor.Errorf("the window is not from AllocSharedWin")
		}
		part, err = w.part(rank)
		return err
	})
	return part, err
}

// Attach makes buf this rank's elements from off on, in a dynamic window
// (MPI_Win_attach). It is local. The program chooses the offsets, which must not overlap.
func (w *Win[T]) Attach(buf []T, off int) error {
	return w.call("attach", func() error {
		return w.window.Attach(mem.Base(buf), bytesIn[T](len(buf)), bytesIn[T](off))
	})
}

// Detach undoes the [Win.Attach] at off (MPI_Win_detach). Accesses to those elements must
// have completed.
func (w *Win[T]) Detach(off int) error {
	return w.call("detach", func() error { return w.window.Detach(bytesIn[T](off)) })
}

// Free completes all accesses and releases the window, also when it fails (MPI_Win_free).
// It is collective. No other call on the window may be running.
func (w *Win[T]) Free(ctx context.Context) error {
	return w.call("free", func() error {
		w.local = nil
		err := w.window.Free(ctx)
		if err != nil {
			w.window.Abandon(err)
		}
		return err
	})
}
