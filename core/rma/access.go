package rma

import (
	"context"
	"math"
	"math/bits"
	"unsafe"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// A Kind says what an access does.
type Kind uint8

// The kinds. The last three are atomic for each element with respect to one another, and
// those of one origin take effect in the order in which they were started.
const (
	Put            Kind = iota // stores Src
	Get                        // loads into Dst
	Accumulate                 // sets the target to target ∘ Src
	GetAccumulate              // the same, after loading the target into Dst; also MPI_Fetch_and_op
	CompareAndSwap             // loads one element into Dst, and stores Src if it had the bits of Compare
)

// fetches reports whether there is a reply. That holds for the verbs beyond the kinds too.
func (k Kind) fetches() bool { return k != Put && k != Accumulate }

// An Access describes a one-sided operation.
type Access struct {
	Kind     Kind
	Src, Dst datatype.Buffer // at the origin. With op.NoOp, Src is ignored.
	Compare  unsafe.Pointer  // Src.Size bytes

	// The target's memory is Count copies of Layout, Disp units into the part of Rank,
	// which may be ch4.ProcNull. Without a Layout, it is as many contiguous bytes as are sent
	// or, if none are, as Dst holds.
	Rank, Disp int
	Layout     *datatype.Layout
	Count      int

	// Op is predefined, paired or registered. Any Op whose Code is Replace or NoOp will do
	// too, for a type that has no kernels; its Size must still be that of one element.
	Op *op.Op
	// Element is nil, unless an element packs into less than Op.Size, as MPI_SHORT_INT does.
	// It then says which bytes of one element are packed.
	Element *datatype.Layout
}

// maxSwap is the size of the largest element of a compare-and-swap.
const maxSwap = 16

// reads reports whether the access leaves the target as it is.
func (a *Access) reads() bool { return a.Kind == Get || a.Op != nil && a.Op.Code == op.NoOp }

// Do returns when the access is complete at the origin: Src may be reused, and Dst is filled.
func (w *Window) Do(ctx context.Context, a *Access) error { return w.access(ctx, a, false) }

// Defer starts an access that owns its buffers until a flush or the end of its epoch, as
// MPI_Put and MPI_Get do. Many can then be in flight at once.
func (w *Window) Defer(ctx context.Context, a *Access) error { return w.access(ctx, a, true) }

func (w *Window) access(ctx context.Context, a *Access, deferred bool) error {
	t, at, err := w.admit(ctx, a)
	switch {
	case t == nil:
		return err
	case w.isNear(a.Rank):
		return w.applyHere(ctx, t, at, a)
	}
	return w.linkTo(a.Rank).do(ctx, at, a, deferred)
}

// Begin starts an access whose request ends when Do would return. It is the zero request
// if that is at once. An error means that the access has not started.
func (w *Window) Begin(name string, a *Access) (ch4.Request, error) {
	ctx := context.Background()
	t, at, err := w.admit(ctx, a)
	switch {
	case t == nil:
		return ch4.Request{}, err
	case w.isNear(a.Rank):
		return ch4.Request{}, w.applyHere(ctx, t, at, a)
	}
	return w.linkTo(a.Rank).begin(name, at, a)
}

// isNear reports whether this process works on a rank's memory itself.
func (w *Window) isNear(rank int) bool { return w.direct || rank == w.me }

// A place is the memory of an access within a rank's part.
type place struct {
	offset int              // of the bytes, or of the layout's origin
	size   int              // packed bytes
	layout *datatype.Layout // nil if they are contiguous
}

// admit checks an access. It returns no target if there is an error, or nothing to do.
func (w *Window) admit(ctx context.Context, a *Access) (*target, place, error) {
	if err := ctx.Err(); err != nil {
		return nil, place{}, err
	}
	if uint(a.Rank) >= uint(len(w.targets)) || !w.mayAccess(&w.targets[a.Rank]) {
		return nil, place{}, w.whyClosed(a.Rank)
	}
	t := &w.targets[a.Rank]
	at, err := a.locate(t.unit)
	if err == nil && a.Kind >= Accumulate {
		err = a.checkUpdate(at.size)
	}
	if err != nil || at.size == 0 {
		return nil, place{}, err
	}
	if w.flavor != Dynamic && !at.within(0, t.size) {
		lb, ub := at.bounds()
		return nil, place{}, fault.Range.Errorf("bytes %d to %d of the %d at rank %d", at.offset+lb, at.offset+ub-1, t.size, a.Rank)
	}
	return t, at, nil
}

func (a *Access) locate(unit int) (at place, err error) {
	reads := a.reads()
	if at.size = a.Src.Size; reads {
		at.size = a.Dst.Size
	}
	high, offset := bits.Mul64(uint64(a.Disp), uint64(unit))
	if at.offset = int(offset); high != 0 || at.offset < 0 {
		return at, fault.Range.Errorf("the displacement is %d", a.Disp)
	}
	if a.Layout != nil {
		room, err := at.spread(a.Layout, a.Count)
		if err != nil {
			return at, err
		}
		if reads {
			at.size = room
		} else if at.size > room {
			return at, fault.Truncate.Errorf("%d bytes at the origin, room for %d at the target", at.size, room)
		}
	}
	if a.Kind.fetches() && at.size > a.Dst.Size {
		return at, fault.Truncate.Errorf("%d bytes at the target, room for %d at the origin", at.size, a.Dst.Size)
	}
	return at, nil
}

// spread makes the place count copies of l, and returns their size.
func (at *place) spread(l *datatype.Layout, count int) (size int, err error) {
	first, isRun := l.Run()
	switch {
	case count == 1:
		size = l.Size()
	case isRun && l.Extent() == l.Size() && uint(count|l.Size()) <= math.MaxInt32:
		size = count * l.Size()
	default:
		if l, err = l.Contiguous(count); err != nil {
			return 0, err
		}
		first, isRun = l.Run()
		size = l.Size()
	}
	if isRun {
		at.offset += first // an overflow is negative, and so outside any window
	} else {
		at.layout = l
	}
	return size, nil
}

func (a *Access) checkUpdate(size int) error {
	switch {
	case a.Kind == CompareAndSwap:
		if size > maxSwap || a.Compare == nil || a.Layout != nil && a.Count*a.Layout.TrueExtent() != size || a.Src.Layout != nil || a.Dst.Layout != nil {
			return fault.Type.Errorf("compare-and-swap takes one element of up to %d bytes", maxSwap)
		}
	case a.Op == nil || a.Op.Code == op.UserDefined:
		return fault.Arg.Errorf("only the predefined operations can be applied to a window")
	case a.Kind == Accumulate && a.Op.Code == op.NoOp:
		return fault.Arg.Errorf("NoOp is for the calls that fetch")
	case a.packedUnit() <= 0 || size%a.packedUnit() != 0:
		return fault.Type.Errorf("%d bytes are not a whole number of elements of %d", size, a.packedUnit())
	}
	return nil
}

// packedUnit returns the packed size of an element of an accumulate.
func (a *Access) packedUnit() int {
	if a.Element != nil {
		return a.Element.Size()
	}
	return a.Op.Size
}

// bounds returns the span of the place, from its offset.
func (at place) bounds() (lb, ub int) {
	if at.layout != nil {
		return at.layout.TrueBounds()
	}
	return 0, at.size
}

// within reports whether the place lies between two offsets, which are not negative.
func (at place) within(start, end int) bool {
	lb, ub := at.bounds()
	return at.offset >= 0 && lb >= start-at.offset && ub <= end-at.offset
}

// buffer returns the memory of a place that is within the part that starts at base.
func (at place) buffer(base unsafe.Pointer) datatype.Buffer {
	return datatype.Buffer{Base: unsafe.Add(base, at.offset), Size: at.size, Layout: at.layout}
}

// anchored returns the place with its offset at its first byte.
func (at place) anchored() place {
	if at.layout != nil {
		layout, first := at.layout.Anchored()
		at.layout, at.offset = layout, at.offset+first
	}
	return at
}

func (w *Window) applyHere(ctx context.Context, t *target, at place, a *Access) error {
	if w.flavor != Dynamic {
		return w.apply(ctx, t, at.buffer(t.base), a)
	}
	memory, found := w.attached.find(at.anchored())
	if !found {
		return refusedBy(a.Rank)
	}
	return w.apply(ctx, t, memory, a)
}

// apply carries out a checked access on memory of t.
func (w *Window) apply(ctx context.Context, t *target, memory datatype.Buffer, a *Access) error {
	if w.direct && a.Kind >= Accumulate {
		return w.updateShared(ctx, t, memory, a)
	}
	w.noteCopy()
	w.applyPrivately(memory, a)
	return nil
}

// applyPrivately is apply, where no other process makes updates.
func (w *Window) applyPrivately(memory datatype.Buffer, a *Access) {
	switch a.Kind {
	case Put:
		Copy(memory, a.Src)
	case Get:
		Copy(a.Dst, memory)
	default:
		w.updating.Lock()
		update(memory, a)
		w.updating.Unlock()
	}
}

// Go's copy bypasses the cache from a mebibyte on, which pays only when the data is too
// long to stay there anyway.
const (
	cachedCopy   = 512 << 10
	uncachedCopy = 16 << 20
)

// Copy is [datatype.Copy], tuned for data that is about to be used.
func Copy(dst, src datatype.Buffer) {
	size := min(dst.Size, src.Size)
	if size <= cachedCopy || size >= uncachedCopy || dst.Layout != nil || src.Layout != nil ||
		uintptr(dst.Base)-uintptr(src.Base) < uintptr(size) {
		datatype.Copy(dst, src)
		return
	}
	for at := 0; at < size; at += cachedCopy {
		copy(dst.Bytes()[at:min(at+cachedCopy, size)], src.Bytes()[at:])
	}
}

// Run returns the address of size contiguous bytes, if an epoch allows access to them and
// a put or a get is just a [Copy]. Otherwise it returns nil, and the access is one for Do.
func (w *Window) Run(rank, disp, size int) unsafe.Pointer {
	w.noteCopy()
	return w.reach(rank, disp, size)
}

func (w *Window) noteCopy() {
	if !w.copies.Load() {
		w.copies.Store(true)
		mem.FenceAfterAtomic() // for the flushes so far, which have done without
	}
}

func (w *Window) reach(rank, disp, size int) unsafe.Pointer {
	if !w.direct || uint(rank) >= uint(len(w.targets)) {
		return nil
	}
	t := &w.targets[rank]
	if offset, ok := t.span(disp, size); ok && w.mayAccess(t) {
		return unsafe.Add(t.base, offset)
	}
	return nil
}

// span returns the offset of size bytes, if it is plain that they are within the part.
func (t *target) span(disp, size int) (offset uint, ok bool) {
	offset = uint(disp * t.unit)
	return offset, uint(disp|t.unit) < 1<<31 && offset+uint(size) <= uint(t.size)
}

func refusedBy(rank int) error {
	return fault.Range.Errorf("rank %d has no such memory attached, or does not know the operation", rank)
}
