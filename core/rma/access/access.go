// Package access describes a one-sided operation, checks it, and applies it to memory. The window
// and all of its backends share this description. Nothing here has any state.
package access

import (
	"math"
	"math/bits"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// A Kind says what an access does.
type Kind uint8

// The kinds. The last three are updates. They are atomic for each element with respect to one
// another, and those of one origin take effect in the order in which they were issued.
const (
	Put            Kind = iota // stores Src
	Get                        // loads into Dst
	Accumulate                 // sets the target to target ∘ Src
	GetAccumulate              // the same, after loading the target into Dst; also MPI_Fetch_and_op
	CompareAndSwap             // loads one element into Dst, and stores Src if it had the bits of Compare
)

// Fetches reports whether data comes back from the target.
func (k Kind) Fetches() bool { return k != Put && k != Accumulate }

func (k Kind) String() string {
	return [...]string{"put", "get", "accumulate", "get-accumulate", "compare-and-swap"}[k]
}

// A Completion says when an access is complete at the origin: Src may be reused, and Dst is filled.
type Completion uint8

// The completions.
const (
	OnReturn  Completion = iota // when the call returns
	OnFlush                     // after a flush or the end of the epoch, as for MPI_Put
	OnRequest                   // when the call's request ends, as for MPI_Rput
)

// An Access describes a one-sided operation.
type Access struct {
	Kind     Kind
	Done     Completion
	Src, Dst datatype.Buffer // at the origin. With op.NoOp, Src is ignored.
	Compare  mem.Pointer     // to Src.Size bytes

	// The target's memory is Count copies of Layout, Disp of the target's units into the part of
	// Rank, which may be ch4.ProcNull. Without a Layout, it is as many contiguous bytes as are sent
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

// MaxSwap is the size of the largest element of a compare-and-swap.
const MaxSwap = 16

// ReadsOnly reports whether the access leaves the target as it is.
func (a *Access) ReadsOnly() bool { return a.Kind == Get || a.Op != nil && a.Op.Code == op.NoOp }

// IsContiguous reports whether the origin's buffers have no gaps.
func (a *Access) IsContiguous() bool { return a.Src.Layout == nil && a.Dst.Layout == nil }

// PackedUnit returns the packed size of one element of an accumulate.
func (a *Access) PackedUnit() int {
	if a.Element != nil {
		return a.Element.Size()
	}
	return a.Op.Size
}

// A Place is the memory of an access within the target's part of the window.
type Place struct {
	Offset int              // in bytes, of the data or of the layout's origin
	Size   int              // packed bytes
	Layout *datatype.Layout // nil if they are contiguous
}

// Locate checks an access, and returns its place at a target with the given displacement unit.
func (a *Access) Locate(unit int) (at Place, err error) {
	high, offset := bits.Mul64(uint64(a.Disp), uint64(unit))
	if high != 0 || offset > math.MaxInt {
		return at, fault.Range.Errorf("the displacement is %d", a.Disp)
	}
	at = Place{Offset: int(offset), Size: a.Src.Size}
	if a.ReadsOnly() {
		at.Size = a.Dst.Size
	}
	room := at.Size
	if a.Layout != nil {
		room, err = at.repeat(a.Layout, a.Count)
	}
	if a.ReadsOnly() {
		at.Size = room
	}
	switch {
	case err != nil:
	case at.Size > room:
		err = fault.Truncate.Errorf("%d bytes at the origin, room for %d at the target",
			at.Size, room)
	case a.Kind.Fetches() && at.Size > a.Dst.Size:
		err = fault.Truncate.Errorf("%d bytes at the target, room for %d at the origin",
			at.Size, a.Dst.Size)
	case a.Kind >= Accumulate:
		err = a.CheckUpdate(at.Size)
	}
	return at, err
}

// repeat makes the place count copies of l, and returns their size. It builds a new layout, which
// allocates, only for several copies that have gaps.
func (at *Place) repeat(l *datatype.Layout, count int) (size int, err error) {
	first, isRun := l.Run()
	if count != 1 && (!isRun || l.Extent() != l.Size() || uint(count|l.Size()) > math.MaxInt32) {
		if l, err = l.Contiguous(count); err != nil {
			return 0, err
		}
		first, isRun = l.Run()
		count = 1
	}
	if isRun {
		at.Offset += first // an overflow is negative, and so outside any window
	} else {
		at.Layout = l
	}
	return count * l.Size(), nil
}

// CheckUpdate returns an error unless the access can update size packed bytes.
func (a *Access) CheckUpdate(size int) error {
	switch {
	case a.Kind == CompareAndSwap:
		hasGaps := a.Layout != nil && a.Count*a.Layout.TrueExtent() != size || !a.IsContiguous()
		if size > MaxSwap || a.Compare == nil || hasGaps {
			return fault.Type.Errorf("compare-and-swap takes one element of up to %d bytes", MaxSwap)
		}
	case a.Op == nil || a.Op.Code == op.UserDefined:
		return fault.Arg.Errorf("only the predefined operations can be applied to a window")
	case a.Kind == Accumulate && a.Op.Code == op.NoOp:
		return fault.Arg.Errorf("NoOp is for the calls that fetch")
	case a.PackedUnit() <= 0 || size%a.PackedUnit() != 0:
		return fault.Type.Errorf("%d bytes are not a whole number of elements of %d",
			size, a.PackedUnit())
	}
	return nil
}

// Bounds returns the span of the place, counted from its Offset.
func (at Place) Bounds() (lb, ub int) {
	if at.Layout != nil {
		return at.Layout.TrueBounds()
	}
	return 0, at.Size
}

// Within reports whether the place lies between two offsets, which are not negative.
func (at Place) Within(start, end int) bool {
	lb, ub := at.Bounds()
	return at.Offset >= 0 && lb >= start-at.Offset && ub <= end-at.Offset
}

// In returns the memory of the place in a part that starts at base. The caller has checked that
// the place is within that part.
func (at Place) In(base mem.Pointer) datatype.Buffer {
	return datatype.Buffer{Base: mem.Add(base, at.Offset), Size: at.Size, Layout: at.Layout}
}
