// Package datatype describes the memory that a message is read from or written to.
//
// An [Element] says what a Go type is on the wire. A [Layout] says where the
// bytes of a noncontiguous selection lie, and packs any piece of them. A
// [Buffer] joins both to an address, and is what the device moves.
package datatype

import "fmt"

// A Kind is a predefined scalar type, or Composite. Go's int, uint and uintptr
// have the kind of their size and sign.
type Kind uint8

// The kinds. Their values travel between processes.
const (
	Uint8 Kind = iota
	Uint16
	Uint32
	Uint64
	Int8
	Int16
	Int32
	Int64
	Float32
	Float64
	Complex64
	Complex128
	Bool
	Composite // a struct or an array
)

var kinds = [...]struct {
	name string
	size int
}{
	Uint8:      {"byte", 1},
	Uint16:     {"uint16", 2},
	Uint32:     {"uint32", 4},
	Uint64:     {"uint64", 8},
	Int8:       {"int8", 1},
	Int16:      {"int16", 2},
	Int32:      {"int32", 4},
	Int64:      {"int64", 8},
	Float32:    {"float32", 4},
	Float64:    {"float64", 8},
	Complex64:  {"complex64", 8},
	Complex128: {"complex128", 16},
	Bool:       {"bool", 1},
	Composite:  {"composite", 0},
}

func (k Kind) String() string { return kinds[min(k, Composite)].name }

// Size returns the bytes in a scalar of this kind, and 0 for Composite.
func (k Kind) Size() int { return kinds[min(k, Composite)].size }

// Signature returns the signature of a scalar of this kind, and Any for Composite.
func (k Kind) Signature() Signature {
	if k >= Composite {
		return Any
	}
	return Signature(k)
}

// A Signature identifies an element type on the wire. It is the same in every
// process and program.
//
// A scalar's signature is its Kind. A composite's has the top bit set, then a
// digest of the kind and offset of each scalar in it, then its size.
type Signature uint64

// Any is the signature of byte, and of C's derived and packed types. It matches every other.
const Any Signature = 0

// Encoded is a byte of a value that package obj has encoded. It has a signature of its own, so
// that such a value and a message of numbers are never taken for each other.
type Encoded byte

// encodedSignature is that of a composite of one byte, with a digest that no struct has.
const encodedSignature Signature = compositeBit | 1

const (
	compositeBit   = 1 << 63
	maxElementSize = 1<<36 - 1 // also the mask of a composite's size
)

// Matches reports whether a message of type s may be received as type t.
func (s Signature) Matches(t Signature) bool {
	return s == t || s == Any || t == Any
}

// Kind returns the kind of a scalar, and Composite for any other type.
func (s Signature) Kind() Kind { return Kind(min(s, Signature(Composite))) }

// Size returns the bytes in one element. It is safe to divide by: Any and
// types of no size give 1.
func (s Signature) Size() int {
	if s < Signature(Composite) {
		return kinds[s].size
	}
	return max(int(s&maxElementSize), 1)
}

func (s Signature) String() string {
	if s < Signature(Composite) {
		return kinds[s].name
	}
	if s == encodedSignature {
		return "a value encoded by package obj"
	}
	return fmt.Sprintf("struct of %d bytes", uint64(s&maxElementSize))
}
