package op

import (
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// Located returns MinLoc or MaxLoc on a struct of a T and an int, or nil for any other code.
func Located[T Real](code Code) *Op {
	return Paired(code, datatype.Of[T]().Kind, datatype.Of[int]().Kind)
}

// Paired returns MinLoc or MaxLoc on a C struct of a value and an index, or
// nil if there is none. The index is an Int32, an Int64, or a float of the
// value's kind. Elements lie Size bytes apart, with the struct's padding:
// 16 bytes for MPI_DOUBLE_INT.
func Paired(code Code, value, index datatype.Kind) *Op {
	if code != MinLoc && code != MaxLoc || value > datatype.Float64 || index > datatype.Float64 {
		return nil
	}
	if ops := locations[value][index]; ops != nil {
		return &ops[code-MinLoc]
	}
	return nil
}

// locations holds MinLoc and MaxLoc, by the kinds of value and index.
var locations [datatype.Float64 + 1][datatype.Float64 + 1]*[2]Op

// A pair is a value and where it was found. A NaN beats every number, as in Min and Max. Among equal
// values, or NaNs, the lowest index wins.
type pair[V, I Real] struct {
	value V
	index I
}

func defineLocations[V Real](value datatype.Kind) {
	locations[value][datatype.Int32] = pairOps[V, int32]()
	locations[value][datatype.Int64] = pairOps[V, int64]()
	if value == datatype.Float32 || value == datatype.Float64 {
		locations[value][value] = pairOps[V, V]()
	}
}

func pairOps[V, I Real]() *[2]Op {
	size := mem.SizeOf[pair[V, I]]()
	var ops [2]Op
	for i, code := range [...]Code{MinLoc, MaxLoc} {
		ops[i] = Op{Name: code.String(), Code: code, Kind: datatype.Composite, Size: size, Commutes: true}
		ops[i].Combine = func(dst, a, b mem.Pointer, n int) { locate[V, I](dst, a, b, n, code == MaxLoc) }
	}
	return &ops
}

// locate goes field by field, since C's last pair may end before its padding.
func locate[V, I Real](dst, a, b mem.Pointer, n int, greatest bool) {
	for i := range n {
		best, other := at[pair[V, I]](a, i), at[pair[V, I]](b, i)
		x, y := best.value, other.value
		var replace bool
		switch xNaN, yNaN := x != x, y != y; {
		case x == y || xNaN && yNaN:
			replace = other.index < best.index
		case xNaN || yNaN:
			replace = yNaN
		default:
			replace = (y > x) == greatest
		}
		if replace {
			best = other
		}
		result := at[pair[V, I]](dst, i)
		result.value, result.index = best.value, best.index
	}
}
