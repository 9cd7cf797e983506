package mpi

import (
	"cmp"
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// elements returns the buffer of a slice whose type has been checked already.
func elements[T any](s []T) datatype.Buffer {
	return datatype.Buffer{Base: mem.Base(s), Size: len(s) * mem.SizeOf[T]()}
}

// usable reports whether a call may try one of the window's fast paths, which give no errors.
func (w *Win[T]) usable(ctx context.Context) bool { return w != nil && ctx.Err() == nil }

// do makes an access, unless there is a bad argument.
func (w *Win[T]) do(ctx context.Context, name string, a *access.Access, err error) error {
	if w == nil {
		return w.call(name, nil)
	}
	if err == nil {
		_, err = w.window.Issue(ctx, a)
	}
	return w.comm.fail(name, err)
}

// begin is the nonblocking form of do.
func (w *Win[T]) begin(a *access.Access, err error) Request {
	if w == nil {
		return Request{ch4.Failed(errNilWin)}
	}
	var request ch4.Request
	if err == nil {
		a.Done = access.OnRequest
		request, err = w.window.Issue(context.Background(), a)
	}
	if err != nil {
		return w.comm.failedRequest(a.Kind.String(), err)
	}
	if !request.Live() { // WaitAny and its kin would skip the zero request
		var task ch4.Task
		task, request = w.window.Comm().StartTask(a.Kind.String())
		task.End(ch4.Status{Source: ProcNull, Tag: ch4.AnyTag}, nil)
	}
	return Request{request}
}

// Put stores src at a rank, from element off on (MPI_Put). When it returns, src may be
// reused; the target has the data after a flush or the end of the epoch.
func (w *Win[T]) Put(ctx context.Context, src []T, rank, off int) error {
	if w.usable(ctx) && w.window.TryCopy(access.Put, elements(src), rank, off) {
		return nil
	}
	return w.do(ctx, "put", &access.Access{Kind: access.Put, Src: elements(src), Rank: rank, Disp: off}, nil)
}

// Get fills dst from a rank, from element off on (MPI_Get). When it returns, dst is filled.
func (w *Win[T]) Get(ctx context.Context, dst []T, rank, off int) error {
	if w.usable(ctx) && w.window.TryCopy(access.Get, elements(dst), rank, off) {
		return nil
	}
	return w.do(ctx, "get", &access.Access{Kind: access.Get, Dst: elements(dst), Rank: rank, Disp: off}, nil)
}

// Accumulate is like [Win.Put], but sets each element to element ∘ src[i], for a predefined
// operation (MPI_Accumulate).
//
// It, [Win.GetAccumulate], [Win.FetchAndOp] and [Win.CompareAndSwap] are atomic for each
// element with respect to one another, and one rank's take effect in the order of its calls.
func (w *Win[T]) Accumulate(ctx context.Context, src []T, rank, off int, op Op[T]) error {
	o, err := op.resolve()
	if err == nil && w.usable(ctx) && w.window.TryAccumulate(mem.Base(src), nil, len(src), rank, off, o) {
		return nil
	}
	a := access.Access{Kind: access.Accumulate, Src: elements(src), Rank: rank, Disp: off, Op: o}
	return w.do(ctx, "accumulate", &a, err)
}

// GetAccumulate is like [Win.Accumulate], and fills dst with what the elements held
// (MPI_Get_accumulate). dst is as long as src, and may be src. With [NoOp], src may be nil.
func (w *Win[T]) GetAccumulate(ctx context.Context, dst, src []T, rank, off int, op Op[T]) error {
	a, err := getAccumulate(dst, src, rank, off, op)
	if err == nil && w.usable(ctx) && w.window.TryAccumulate(a.Src.Base, a.Dst.Base, len(dst), rank, off, a.Op) {
		return nil
	}
	return w.do(ctx, "get-accumulate", &a, err)
}

func getAccumulate[T any](dst, src []T, rank, off int, operation Op[T]) (access.Access, error) {
	o, err := operation.resolve()
	if err == nil && len(dst) != len(src) && o.Code != op.NoOp {
		err = fault.Count.Errorf("dst has %d elements and src %d", len(dst), len(src))
	}
	a := access.Access{Kind: access.GetAccumulate, Dst: elements(dst), Rank: rank, Disp: off, Op: o}
	a.Src, _ = apartFrom(elements(src), a.Dst) // the access may outlast the call
	return a, err
}

// FetchAndOp sets one element to element ∘ v, and returns what it held (MPI_Fetch_and_op).
func (w *Win[T]) FetchAndOp(ctx context.Context, v T, rank, off int, reduction Op[T]) (old T, err error) {
	if w != nil && w.isInteger && reduction != nil && reduction().code == op.Sum && ctx.Err() == nil {
		var operand uint64
		*mem.At[T](mem.PointerTo(&operand)) = v // an integer fits the low bytes of a word
		if word, ok := w.window.TryFetchAndAdd(operand, mem.SizeOf[T](), rank, off); ok {
			return *mem.At[T](mem.PointerTo(&word)), nil
		}
	}
	return w.fetchAndOp(ctx, v, rank, off, reduction)
}

func (w *Win[T]) fetchAndOp(ctx context.Context, v T, rank, off int, operation Op[T]) (old T, err error) {
	o, err := operation.resolve()
	operand, result := mem.PointerTo(&v), mem.PointerTo(&old)
	if err == nil && w.usable(ctx) && w.window.TryFetchAndOp(operand, result, rank, off, o) {
		return old, nil
	}
	a := access.Access{Kind: access.GetAccumulate, Rank: rank, Disp: off, Op: o}
	return w.exchange(ctx, "fetch-and-op", &a, v, v, err)
}

// CompareAndSwap stores v in one element if that has the same bits as expected, and returns
// what it held (MPI_Compare_and_swap). T must not be a struct or an array.
func (w *Win[T]) CompareAndSwap(ctx context.Context, expected, v T, rank, off int) (old T, err error) {
	compare, next, result := mem.PointerTo(&expected), mem.PointerTo(&v), mem.PointerTo(&old)
	if datatype.Of[T]().Kind == datatype.Composite {
		err = fault.Type.Errorf("the bits of a struct or an array cannot be compared")
	} else if w.usable(ctx) && w.window.TryCompareAndSwap(compare, next, result, mem.SizeOf[T](), rank, off) {
		return old, nil
	}
	a := access.Access{Kind: access.CompareAndSwap, Rank: rank, Disp: off}
	return w.exchange(ctx, "compare-and-swap", &a, v, expected, err)
}

// exchange makes an access of one element. Its buffers are borrowed, since variables would escape to the heap.
func (w *Win[T]) exchange(
	ctx context.Context, name string, a *access.Access, v, expected T, err error,
) (old T, _ error) {
	room, loan := borrow[T](3)
	defer loan.giveBack()
	room[0], room[1] = v, expected
	a.Src, a.Compare, a.Dst = elements(room[:1]), mem.Base(room[1:]), elements(room[2:])
	err = w.do(ctx, name, a, err)
	if err == nil && a.Rank != ProcNull {
		old = room[2]
	}
	return old, err
}

// Iput starts a [Win.Put] (MPI_Rput).
func (w *Win[T]) Iput(src []T, rank, off int) Request {
	return w.begin(&access.Access{Kind: access.Put, Src: elements(src), Rank: rank, Disp: off}, nil)
}

// Iget starts a [Win.Get] (MPI_Rget).
func (w *Win[T]) Iget(dst []T, rank, off int) Request {
	return w.begin(&access.Access{Kind: access.Get, Dst: elements(dst), Rank: rank, Disp: off}, nil)
}

// Iaccumulate starts a [Win.Accumulate] (MPI_Raccumulate).
func (w *Win[T]) Iaccumulate(src []T, rank, off int, op Op[T]) Request {
	o, err := op.resolve()
	a := access.Access{Kind: access.Accumulate, Src: elements(src), Rank: rank, Disp: off, Op: o}
	return w.begin(&a, err)
}

// IgetAccumulate starts a [Win.GetAccumulate] (MPI_Rget_accumulate).
func (w *Win[T]) IgetAccumulate(dst, src []T, rank, off int, op Op[T]) Request {
	a, err := getAccumulate(dst, src, rank, off, op)
	return w.begin(&a, err)
}

// bufferOf returns the buffer of a view whose elements must be of type T.
func bufferOf[T any](v View, written bool) (datatype.Buffer, error) {
	switch want := datatype.Of[T]().Signature; {
	case v.err == nil && v.buf.Size > 0 && v.buf.Signature != want:
		return v.buf, fault.Type.Errorf("a view of %v, where %v is expected", v.buf.Signature, want)
	case written:
		return v.buf, v.unwritable()
	}
	return v.buf, v.err
}

var errPatternRepeats = fault.Arg.Errorf("the pattern selects an element twice, so it cannot be written")

// patterned describes an access between a view and a pattern.
func patterned[T any](kind access.Kind, v View, rank, off int, at Pattern[T]) (access.Access, error) {
	a := access.Access{Kind: kind, Rank: rank, Disp: off, Layout: at.layout, Count: 1}
	buf, err := bufferOf[T](v, kind == access.Get)
	if kind == access.Get {
		a.Dst = buf
	} else {
		a.Src = buf
	}
	if kind != access.Get && at.repeats {
		err = errPatternRepeats
	}
	err = cmp.Or(err, at.err)
	if err == nil && at.layout != nil && at.layout.Size() != buf.Size {
		selected := at.layout.Size() / mem.SizeOf[T]()
		err = fault.Count.Errorf("the view has %d elements and the pattern %d", v.Len(), selected)
	}
	return a, err
}

// PutView is [Win.Put] from a view to the elements that a pattern selects, counted from off.
func (w *Win[T]) PutView(ctx context.Context, src View, rank, off int, at Pattern[T]) error {
	a, err := patterned(access.Put, src, rank, off, at)
	return w.do(ctx, "put", &a, err)
}

// GetView is [Win.Get] from a pattern to a view.
func (w *Win[T]) GetView(ctx context.Context, dst View, rank, off int, at Pattern[T]) error {
	a, err := patterned(access.Get, dst, rank, off, at)
	return w.do(ctx, "get", &a, err)
}

// AccumulateView is [Win.Accumulate] from a view to a pattern.
func (w *Win[T]) AccumulateView(ctx context.Context, src View, rank, off int, at Pattern[T], op Op[T]) error {
	a, err := patterned(access.Accumulate, src, rank, off, at)
	if err == nil {
		a.Op, err = op.resolve()
	}
	return w.do(ctx, "accumulate", &a, err)
}

// IputView starts a [Win.PutView].
func (w *Win[T]) IputView(src View, rank, off int, at Pattern[T]) Request {
	a, err := patterned(access.Put, src, rank, off, at)
	return w.begin(&a, err)
}

// IgetView starts a [Win.GetView].
func (w *Win[T]) IgetView(dst View, rank, off int, at Pattern[T]) Request {
	a, err := patterned(access.Get, dst, rank, off, at)
	return w.begin(&a, err)
}
