package mpi

import (
	"sync"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// Integer is the types of the bitwise reductions.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Real is the types that have an order.
type Real interface{ Integer | ~float32 | ~float64 }

// Number is the types that can be added and multiplied.
type Number interface {
	Real | ~complex64 | ~complex128
}

// Logical is the types of the logical reductions. Any integer but 0 is true, and true is 1.
type Logical interface{ Integer | ~bool }

// An Op names a reduction (MPI_Op). Pass [Sum] itself, not Sum[float64]().
type Op[T any] func() Reducer[T]

// A Reducer is what an [Op] stands for.
type Reducer[T any] struct {
	code op.Code // of an operation on scalars, or else
	op   *op.Op
}

var errNoOp = fault.Arg.Errorf("the reduction operation is nil")

// resolve returns the untyped operation.
func (o Op[T]) resolve() (*op.Op, error) {
	if o != nil {
		if resolved := o().on(datatype.Of[T]().Kind); resolved != nil {
			return resolved, nil
		}
	}
	return nil, errNoOp
}

func (r Reducer[T]) on(kind datatype.Kind) *op.Op {
	if r.op == nil {
		r.op = op.Predefined(r.code, kind)
	}
	return r.op
}

// Sum adds (MPI_SUM). Integers wrap round.
func Sum[T Number]() Reducer[T] { return Reducer[T]{code: op.Sum} }

// Prod multiplies (MPI_PROD).
func Prod[T Number]() Reducer[T] { return Reducer[T]{code: op.Prod} }

// Max is Go's max: a NaN wins, and 0 is above -0 (MPI_MAX).
func Max[T Real]() Reducer[T] { return Reducer[T]{code: op.Max} }

// Min is Go's min: a NaN wins, and -0 is below 0 (MPI_MIN).
func Min[T Real]() Reducer[T] { return Reducer[T]{code: op.Min} }

// BitAnd is the & operator (MPI_BAND).
func BitAnd[T Integer]() Reducer[T] { return Reducer[T]{code: op.BitAnd} }

// BitOr is the | operator (MPI_BOR).
func BitOr[T Integer]() Reducer[T] { return Reducer[T]{code: op.BitOr} }

// BitXor is the ^ operator (MPI_BXOR).
func BitXor[T Integer]() Reducer[T] { return Reducer[T]{code: op.BitXor} }

// And is true if all are (MPI_LAND).
func And[T Logical]() Reducer[T] { return Reducer[T]{code: op.And} }

// Or is true if any is (MPI_LOR).
func Or[T Logical]() Reducer[T] { return Reducer[T]{code: op.Or} }

// Xor is true if an odd number are (MPI_LXOR).
func Xor[T Logical]() Reducer[T] { return Reducer[T]{code: op.Xor} }

// A Loc is a value and where it was found, such as a rank: the element of [MinLoc] and [MaxLoc].
type Loc[T Real] struct {
	Value T
	Index int
}

// MinLoc keeps the least value, and of equal ones that with the lowest index
// (MPI_MINLOC). A NaN wins.
func MinLoc[T Real]() Reducer[Loc[T]] { return Reducer[Loc[T]]{op: op.Located[T](op.MinLoc)} }

// MaxLoc is like [MinLoc] for the greatest value (MPI_MAXLOC).
func MaxLoc[T Real]() Reducer[Loc[T]] { return Reducer[Loc[T]]{op: op.Located[T](op.MaxLoc)} }

// Replace stores the operand, atomically for each element (MPI_REPLACE).
func Replace[T any]() Reducer[T] { return copying[T](op.Replace) }

// NoOp leaves the target as it is, which makes a fetch an atomic load (MPI_NO_OP).
func NoOp[T any]() Reducer[T] { return copying[T](op.NoOp) }

// copyingOps holds Replace and NoOp for the element of each struct and array type.
var copyingOps [2]sync.Map

func copying[T any](code op.Code) Reducer[T] {
	e, known := datatype.Of[T](), &copyingOps[code-op.Replace]
	if e.Kind != datatype.Composite {
		return Reducer[T]{code: code}
	}
	o, ok := known.Load(e)
	if !ok {
		o, _ = known.LoadOrStore(e, op.Copying(code, e.Kind, e.Size))
	}
	return Reducer[T]{op: o.(*op.Op)}
}

// NewOp returns the reduction for which f sets acc[i] = acc[i] ∘ in[i], where acc comes
// from the lower ranks (MPI_Op_create). It must be associative. If it commutes, operands
// may be taken out of rank order.
//
// f may get the elements in several parts, and must neither change in nor keep either slice.
func NewOp[T any](f func(acc, in []T), commutes bool) Op[T] {
	if f == nil {
		return nil
	}
	r := Reducer[T]{op: op.User(f, commutes)}
	return func() Reducer[T] { return r }
}
