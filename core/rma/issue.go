package rma

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/core/rma/shm"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// Issue makes any access. The Try methods are its fast paths, for contiguous data in shared memory.
// Each either makes the whole access at once, or does nothing and returns false, also for a bad
// argument. The front end then describes the access to Issue, which knows all cases and all errors.

// Issue starts an access. The request is the zero one, unless the access has asked for a request and
// is still under way.
func (w *Window) Issue(ctx context.Context, a *access.Access) (none ch4.Request, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	if uint(a.Rank) >= uint(len(w.targets)) || !w.epochs.opens(&w.targets[a.Rank]) {
		return none, w.whyClosed(a.Rank)
	}
	t := &w.targets[a.Rank]
	at, err := a.Locate(t.unit)
	if err != nil || at.Size == 0 {
		return none, err
	}
	if w.flavor != Dynamic && !at.Within(0, t.size) {
		lb, ub := at.Bounds()
		first, last := at.Offset+lb, at.Offset+ub-1
		return none, fault.Range.Errorf("bytes %d to %d of the %d at rank %d",
			first, last, t.size, a.Rank)
	}
	if a.Kind < access.Accumulate {
		w.noteCopy()
	}
	return t.backend.Issue(ctx, *a, at)
}

// whyClosed explains why a rank may not be accessed. For ch4.ProcNull, that is no error.
func (w *Window) whyClosed(rank int) error {
	if rank == ch4.ProcNull {
		return w.epochs.check(freed)
	}
	if _, err := w.target(rank); err != nil {
		return err
	}
	return w.epochs.misuse("no fence, lock or start has opened rank %d to access", rank)
}

func (w *Window) noteCopy() {
	if !w.copied.Load() {
		w.copied.Store(true)
		mem.FenceAfterAtomic() // for the flushes so far, which have done without
	}
}

// reach returns a target in shared memory and the offset of size bytes in it, if an epoch is open
// and the bytes are within the part. Limiting the factors to 31 bits rules out an overflow. This is
// just within the compiler's budget for inlining.
func (w *Window) reach(rank, disp, size int) (mapped *shm.Target, offset int) {
	if uint(rank) < uint(len(w.targets)) {
		t := &w.targets[rank]
		offset = disp * t.unit
		if uint(disp|t.unit) < 1<<31 && offset+size <= t.size && w.epochs.opens(t) {
			mapped = t.mapped
		}
	}
	return
}

// TryCopy is the fast path of a put from a contiguous buffer, or of a get into one.
func (w *Window) TryCopy(kind access.Kind, origin datatype.Buffer, rank, disp int) bool {
	t, offset := w.reach(rank, disp, origin.Size)
	if t == nil || origin.Size > datatype.LongCopy {
		return false
	}
	w.noteCopy()
	memory := mem.Bytes(mem.Add(t.Base, offset), origin.Size)
	if kind == access.Put {
		copy(memory, origin.Bytes())
	} else {
		copy(origin.Bytes(), memory)
	}
	return true
}

// TryAccumulate is the fast path of an accumulate of count elements, for an operation with a kernel.
// With a result that is not nil, and is apart from src, it is that of a get-accumulate.
func (w *Window) TryAccumulate(src, result mem.Pointer, count, rank, disp int, o *op.Op) bool {
	t, offset := w.reach(rank, disp, count*o.Size)
	if t == nil || o.Code == op.UserDefined || o.Code == op.NoOp {
		return false
	}
	if result != nil && count == 1 { // a counter, whose line Issue makes atomic
		return w.TryFetchAndOp(src, result, rank, disp, o)
	}
	return t.TryAccumulate(offset, o, src, result, count)
}

// TryFetchAndOp is the fast path of MPI_Fetch_and_op. Both pointers are to one element.
func (w *Window) TryFetchAndOp(operand, result mem.Pointer, rank, disp int, o *op.Op) bool {
	t, offset := w.reach(rank, disp, o.Size)
	if t == nil || !t.IsAtomicWord(offset, o.Size) || o.Code == op.UserDefined {
		return false
	}
	shm.FetchAndOp(mem.Add(t.Base, offset), o, operand, result)
	return true
}

// TryFetchAndAdd is TryFetchAndOp for a sum of integers, which are passed in the low bytes of a word.
// Ranks take turns at a counter's cache line, so every instruction that this saves speeds them all up.
func (w *Window) TryFetchAndAdd(operand uint64, size, rank, disp int) (old uint64, ok bool) {
	t, offset := w.reach(rank, disp, size)
	if t == nil || !t.IsAtomicWord(offset, size) {
		return 0, false
	}
	return shm.Add(mem.Add(t.Base, offset), size, operand), true
}

// TryCompareAndSwap is the fast path of MPI_Compare_and_swap. Each pointer is to size bytes.
func (w *Window) TryCompareAndSwap(expected, next, result mem.Pointer, size, rank, disp int) bool {
	t, offset := w.reach(rank, disp, size)
	if t == nil || !t.IsAtomicWord(offset, size) {
		return false
	}
	shm.CompareAndSwap(mem.Add(t.Base, offset), size, expected, next, result)
	return true
}
