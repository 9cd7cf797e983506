package ctype

import (
	"runtime"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/op"
)

// A form says how a scalar's bits are read.
type form uint8

const (
	unsigned form = iota
	signed
	logical
	ieee
	extended // long double
)

// A scalar is one predefined C or Fortran type.
type scalar struct {
	form     form
	width    int // bytes in each of its numbers
	external int // the same in external32
	numbers  int // 2 for a complex type
	kind     datatype.Kind
}

const noKind = datatype.Composite

func plain(f form, kind datatype.Kind) scalar { return scalar{f, kind.Size(), kind.Size(), 1, kind} }

func complexOf(f form, width int, kind datatype.Kind) scalar { return scalar{f, width, width, 2, kind} }

// char and wchar_t are unsigned on arm64.
func character(onAMD64, onARM64 datatype.Kind, external int) scalar {
	if runtime.GOARCH == "arm64" {
		onAMD64 = onARM64
	}
	return scalar{unsigned, onAMD64.Size(), external, 1, onAMD64}
}

// Predefined calls define for each of the standard's datatypes.
func Predefined(define func(abi.Handle, *Type)) {
	types := map[abi.Handle]*Type{}
	add := func(s scalar, handles ...abi.Handle) {
		size := s.width * s.numbers
		t := &Type{
			Layout:    datatype.Basic(size, s.width),
			size:      size,
			dense:     true,
			signature: s.kind.Signature(),
			elements:  1,
			external:  s.external * s.numbers,
			scalar:    &s,
		}
		t.beBasic()
		for _, h := range handles {
			types[h] = t
			define(h, t)
		}
	}
	add(plain(unsigned, datatype.Uint8),
		abi.TypeByte, abi.TypePacked, abi.TypeUnsignedChar, abi.TypeUint8T, abi.TypeCharacter)
	add(plain(unsigned, datatype.Uint16), abi.TypeUnsignedShort, abi.TypeUint16T)
	add(plain(unsigned, datatype.Uint32), abi.TypeUnsigned, abi.TypeUint32T)
	add(plain(unsigned, datatype.Uint64), abi.TypeUnsignedLongLong, abi.TypeUint64T)
	add(scalar{unsigned, 8, 4, 1, datatype.Uint64}, abi.TypeUnsignedLong)
	add(plain(signed, datatype.Int8), abi.TypeSignedChar, abi.TypeInt8T, abi.TypeInteger1)
	add(plain(signed, datatype.Int16), abi.TypeShort, abi.TypeInt16T, abi.TypeInteger2)
	add(plain(signed, datatype.Int32),
		abi.TypeInt, abi.TypeInt32T, abi.TypeInteger, abi.TypeInteger4)
	add(plain(signed, datatype.Int64),
		abi.TypeLongLong, abi.TypeInt64T, abi.TypeInteger8, abi.TypeAint, abi.TypeCount, abi.TypeOffset)
	add(scalar{signed, 8, 4, 1, datatype.Int64}, abi.TypeLong)
	add(scalar{signed, 16, 16, 1, noKind}, abi.TypeInteger16)
	add(character(datatype.Int8, datatype.Uint8, 1), abi.TypeChar)
	add(character(datatype.Int32, datatype.Uint32, 2), abi.TypeWchar)
	add(plain(logical, datatype.Bool), abi.TypeCBool, abi.TypeCxxBool, abi.TypeLogical1)
	add(plain(logical, datatype.Int16), abi.TypeLogical2)
	add(plain(logical, datatype.Int32), abi.TypeLogical, abi.TypeLogical4)
	add(plain(logical, datatype.Int64), abi.TypeLogical8)
	add(scalar{logical, 16, 16, 1, noKind}, abi.TypeLogical16)
	add(scalar{ieee, 2, 2, 1, noKind}, abi.TypeReal2)
	add(plain(ieee, datatype.Float32), abi.TypeFloat, abi.TypeReal, abi.TypeReal4)
	add(plain(ieee, datatype.Float64), abi.TypeDouble, abi.TypeDoublePrecision, abi.TypeReal8)
	add(scalar{ieee, 16, 16, 1, noKind}, abi.TypeReal16)
	add(scalar{extended, 16, 16, 1, noKind}, abi.TypeLongDouble)
	add(complexOf(ieee, 2, noKind), abi.TypeComplex4)
	add(complexOf(ieee, 4, datatype.Complex64),
		abi.TypeCFloatComplex, abi.TypeCxxFloatComplex, abi.TypeComplex, abi.TypeComplex8)
	add(complexOf(ieee, 8, datatype.Complex128),
		abi.TypeCDoubleComplex, abi.TypeCxxDoubleComplex, abi.TypeDoubleComplex, abi.TypeComplex16)
	add(complexOf(ieee, 16, noKind), abi.TypeComplex32)
	add(complexOf(extended, 16, noKind), abi.TypeCLongDoubleComplex, abi.TypeCxxLongDoubleComplex)
	types[abi.TypeChar].signature = datatype.Any // text, which Go holds as bytes
	for _, p := range Pairs {
		types[p.Handle] = Pair(types[p.Value], types[p.Index])
		define(p.Handle, types[p.Handle])
	}
	type kernels = map[op.Code]abi.LongDoubleKernel
	types[abi.TypeLongDouble].reduceInC(kernels{
		op.Sum: abi.RealSum, op.Prod: abi.RealProd,
		op.Min: abi.RealMin, op.Max: abi.RealMax,
	})
	types[abi.TypeCLongDoubleComplex].reduceInC(kernels{op.Sum: abi.ComplexSum, op.Prod: abi.ComplexProd})
	types[abi.TypeLongDoubleInt].reduceInC(kernels{op.MinLoc: abi.PairMinLoc, op.MaxLoc: abi.PairMaxLoc})
}

// Pairs lists the named types of a value and an index.
var Pairs = [...]struct{ Handle, Value, Index abi.Handle }{
	{abi.TypeFloatInt, abi.TypeFloat, abi.TypeInt},
	{abi.TypeDoubleInt, abi.TypeDouble, abi.TypeInt},
	{abi.TypeLongInt, abi.TypeLong, abi.TypeInt},
	{abi.Type2int, abi.TypeInt, abi.TypeInt},
	{abi.TypeShortInt, abi.TypeShort, abi.TypeInt},
	{abi.TypeLongDoubleInt, abi.TypeLongDouble, abi.TypeInt},
	{abi.Type2real, abi.TypeReal, abi.TypeReal},
	{abi.Type2doublePrecision, abi.TypeDoublePrecision, abi.TypeDoublePrecision},
	{abi.Type2integer, abi.TypeInteger, abi.TypeInteger},
}

// Pair returns the type of a C struct of two scalars, as MPI_MINLOC takes.
func Pair(value, index *Type) *Type {
	at := (value.size + index.size - 1) / index.size * index.size
	// Two small fields cannot overflow.
	layout, _ := datatype.Struct([]datatype.Field{
		{Count: 1, Layout: value.Layout},
		{Offset: at, Count: 1, Layout: index.Layout},
	})
	t := Derive(layout, Part{1, value}, Part{1, index})
	t.beBasic()
	return t
}

// IsScalar reports whether t is a predefined type other than a pair.
func (t *Type) IsScalar() bool { return t.scalar != nil }

// IsReal reports whether t is a scalar that is neither logical nor complex.
func (t *Type) IsReal() bool {
	return t.IsScalar() && t.scalar.form != logical && t.scalar.numbers == 1
}

// IsInteger reports whether t is such a scalar, and has no fraction.
func (t *Type) IsInteger() bool { return t.IsScalar() && t.scalar.form <= signed }
