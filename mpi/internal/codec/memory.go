package codec

import (
	"reflect"
	"slices"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// Encoded returns a message as the elements that it is sent as, so that a receive of numbers
// refuses it. Both types are a byte in memory.
func Encoded(message []byte) []datatype.Encoded { return mem.Cast[datatype.Encoded](message) }

// Bytes is the inverse of [Encoded].
func Bytes(message []datatype.Encoded) []byte { return mem.Cast[byte](message) }

// In the rest of this file, p is the address of a value of the shape, or of the form that is named.

// at returns the value at p. It can be read and set even if it is a field that is not exported.
func (sh *shape) at(p mem.Pointer) reflect.Value { return reflect.NewAt(sh.typ, p).Elem() }

// newZero returns the address of a new zero.
func (sh *shape) newZero() mem.Pointer { return reflect.New(sh.typ).UnsafePointer() }

// A variable carries values into and out of a map or an interface, where they have no address.
type variable struct {
	reflect.Value
	address mem.Pointer
}

func (sh *shape) newVariable() variable {
	pointer := reflect.New(sh.typ)
	return variable{pointer.Elem(), pointer.UnsafePointer()}
}

// makeSlice gives a nil slice n zeros, and returns their address.
func (sh *shape) makeSlice(p mem.Pointer, n int) mem.Pointer {
	if n == 0 {
		setElements(p, []byte{}, 0)
	} else {
		slice := sh.at(p)
		slice.Grow(n) // which, unlike MakeSlice, allocates no header
		slice.SetLen(n)
	}
	return firstWord(p)
}

// firstWord returns the target of a pointer, or the elements of a slice. Of a map or an interface it
// tells only whether that is nil.
func firstWord(p mem.Pointer) mem.Pointer { return *mem.At[mem.Pointer](p) }

// elementsOf returns the address and the number of a slice's elements. All slices have the same header.
func elementsOf(p mem.Pointer) (mem.Pointer, int) {
	header := *mem.At[[]byte](p)
	return mem.Base(header), len(header)
}

// setElements makes a slice that of the n elements in memory, which is aligned for them. They hold no
// pointers, and each takes at least a byte.
func setElements(p mem.Pointer, memory []byte, n int) { *mem.At[[]byte](p) = memory[:n:n] }

// setString makes a string of memory that nobody writes again. Its header is the start of a slice's.
func setString(p mem.Pointer, memory []byte) {
	*mem.At[string](p) = *mem.At[string](mem.PointerTo(&memory))
}

// hasOnlyZeroBits is [reflect.Value.IsZero], except for -0.
func (sh *shape) hasOnlyZeroBits(p mem.Pointer) bool {
	return !slices.ContainsFunc(mem.Bytes(p, sh.size), func(b byte) bool { return b != 0 })
}
