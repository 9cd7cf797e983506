// Package op holds MPI's reduction operations and the kernels that apply them.
//
// A kernel's result depends only on its operands and their order: never on
// their length or alignment, nor on whether vector instructions computed it.
package op

import (
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// A Code says which predefined operation an Op is.
type Code uint8

// The codes. Their values travel between processes.
const (
	UserDefined Code = iota
	Sum
	Prod
	Max
	Min
	BitAnd
	BitOr
	BitXor
	And // the logical operations take any nonzero integer as true, and give 0 or 1
	Or
	Xor
	Replace // a ∘ b = b
	NoOp    // a ∘ b = a
	MinLoc
	MaxLoc
)

var names = [...]string{
	UserDefined: "user-defined", Sum: "Sum", Prod: "Prod", Max: "Max", Min: "Min",
	BitAnd: "BitAnd", BitOr: "BitOr", BitXor: "BitXor", And: "And", Or: "Or", Xor: "Xor",
	Replace: "Replace", NoOp: "NoOp", MinLoc: "MinLoc", MaxLoc: "MaxLoc",
}

func (c Code) String() string {
	if int(c) >= len(names) {
		return "unknown"
	}
	return names[c]
}

// An Op is an operation on one element type. It must not be changed, and is
// safe to use from many goroutines.
type Op struct {
	Name string
	Code Code
	Kind datatype.Kind
	Size int // bytes in an element

	// Commutes allows operands to be reordered. The bits of a result may still
	// depend on their order, so ranks that must agree have to use the same one.
	Commutes bool

	// Combine sets dst[i] = a[i] ∘ b[i] for n elements, where a comes from the
	// lower ranks. dst may be a or b, but must not overlap them otherwise.
	Combine func(dst, a, b mem.Pointer, n int)

	// Defer is set if Combine has to wait for the program's thread, which may be until that
	// next calls MPI. It runs work on that thread, so that many calls of Combine wait once.
	Defer func(work func())
	// Owner is for the front end that made the Op.
	Owner any
}

type kernel = func(dst, a, b mem.Pointer, n int)

// Predefined returns an operation on a scalar kind, or nil if MPI defines
// none. MinLoc and MaxLoc come from [Located] and [Paired].
func Predefined(code Code, kind datatype.Kind) *Op {
	if code > NoOp || kind >= datatype.Composite || predefined[code][kind].Combine == nil {
		return nil
	}
	return &predefined[code][kind]
}

var predefined [NoOp + 1][datatype.Composite]Op

func init() {
	defineInteger[uint8](datatype.Uint8)
	defineInteger[uint16](datatype.Uint16)
	defineInteger[uint32](datatype.Uint32)
	defineInteger[uint64](datatype.Uint64)
	defineInteger[int8](datatype.Int8)
	defineInteger[int16](datatype.Int16)
	defineInteger[int32](datatype.Int32)
	defineInteger[int64](datatype.Int64)
	defineFloat[float32](datatype.Float32)
	defineFloat[float64](datatype.Float64)
	defineComplex[complex64](datatype.Complex64, datatype.Float32)
	defineComplex[complex128](datatype.Complex128, datatype.Float64)
	for _, code := range []Code{And, Or, Xor} {
		define(code, datatype.Bool, predefined[code][datatype.Uint8].Combine)
	}
	for kind := range datatype.Composite {
		predefined[Replace][kind] = *Copying(Replace, kind, kind.Size())
		predefined[NoOp][kind] = *Copying(NoOp, kind, kind.Size())
	}
}

// Copying returns Replace or NoOp, which only copy an operand, and so take elements of any type.
func Copying(code Code, kind datatype.Kind, size int) *Op {
	o := &Op{Name: code.String(), Code: code, Kind: kind, Size: size}
	o.Combine = func(dst, a, b mem.Pointer, n int) {
		if code == Replace {
			a = b
		}
		copy(mem.Bytes(dst, n*size), mem.Bytes(a, n*size))
	}
	return o
}

func define(code Code, kind datatype.Kind, combine kernel) {
	predefined[code][kind] = Op{
		Name:     code.String(),
		Code:     code,
		Kind:     kind,
		Size:     kind.Size(),
		Commutes: true,
		Combine:  combine,
	}
}

func defineVectored(code Code, kind datatype.Kind, around func(vectorKernel) kernel) {
	define(code, kind, around(vectorFor(code, kind)))
}

func defineInteger[T integer](kind datatype.Kind) {
	defineVectored(Prod, kind, product[T])
	defineVectored(BitAnd, kind, bitAnd[T])
	defineVectored(BitOr, kind, bitOr[T])
	defineVectored(BitXor, kind, bitXor[T])
	defineVectored(And, kind, logicalAnd[T])
	defineVectored(Or, kind, logicalOr[T])
	defineVectored(Xor, kind, logicalXor[T])
	defineReal[T](kind)
}

func defineFloat[T float](kind datatype.Kind) {
	defineVectored(Prod, kind, floatProduct[T])
	defineReal[T](kind)
}

func defineReal[T Real](kind datatype.Kind) {
	defineVectored(Sum, kind, sum[T])
	defineVectored(Max, kind, maximum[T])
	defineVectored(Min, kind, minimum[T])
	defineLocations[T](kind)
}

func defineComplex[T complex64 | complex128](kind, part datatype.Kind) {
	sumParts := predefined[Sum][part].Combine
	define(Sum, kind, func(dst, a, b mem.Pointer, n int) { sumParts(dst, a, b, 2*n) })
	defineVectored(Prod, kind, product[T])
}
