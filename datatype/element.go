package datatype

import (
	"math/bits"
	"reflect"
	"sync/atomic"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// An Element describes a Go type as the element of a message. It must not be changed.
type Element struct {
	Signature Signature
	Size      int // may be 0; see Count
	Kind      Kind
	Err       error // why the type cannot be sent, or nil
}

// Count returns the number of whole elements in so many bytes, or 0 for a type of no size.
func (e *Element) Count(bytes int) int {
	if e.Size == 0 {
		return 0
	}
	return bytes / e.Size
}

// known is a hash table of the types seen so far. Its chains only grow, at the
// head, so readers need no lock.
var known [1 << knownBits]atomic.Pointer[knownType]

const (
	knownBits   = 9
	goldenRatio = 0x9e3779b97f4a7c15 // spreads any input over a product's high bits
)

type knownType struct {
	Element
	key  uintptr
	next *knownType
}

// Of describes T. Only the first call for each type inspects it or allocates.
func Of[T any]() *Element { return Pointee((*T)(nil)) }

// Pointee is [Of] for the type that a pointer, which may be nil, points to. Code that is not
// generic is cheaper to call.
func Pointee(pointer any) *Element {
	key := mem.TypeID(pointer)
	chain := &known[uint64(key)*goldenRatio>>(64-knownBits)]
	for {
		head := chain.Load()
		for k := head; k != nil; k = k.next {
			if k.key == key {
				return &k.Element
			}
		}
		chain.CompareAndSwap(head, &knownType{describe(reflect.TypeOf(pointer).Elem()), key, head})
	}
}

func describe(t reflect.Type) Element {
	if t == reflect.TypeFor[Encoded]() {
		return Element{Signature: encodedSignature, Size: 1, Kind: Composite}
	}
	e := Element{Size: int(t.Size()), Kind: kindOf(t)}
	if e.Kind != Composite {
		e.Signature = e.Kind.Signature()
		return e
	}
	sum, bad := digest(t)
	switch {
	case bad != nil && bad.path == "":
		e.Err = fault.Type.Errorf("%v holds a pointer; send it with package obj", t)
	case bad != nil:
		e.Err = fault.Type.Errorf("%v holds a pointer in %s (%v); send it with package obj",
			t, bad.name(), bad.typ)
	case e.Size > maxElementSize:
		e.Err = fault.Type.Errorf("%v takes %d bytes, and an element must be under 64 GiB", t, e.Size)
	default:
		e.Signature = Signature(compositeBit | sum*goldenRatio&^maxElementSize | uint64(e.Size))
	}
	return e
}

func kindOf(t reflect.Type) Kind {
	log2Size := Kind(bits.TrailingZeros(uint(t.Size())))
	switch kind := t.Kind(); {
	case reflect.Uint <= kind && kind <= reflect.Uintptr:
		return Uint8 + log2Size
	case reflect.Int <= kind && kind <= reflect.Int64:
		return Int8 + log2Size
	case reflect.Float32 <= kind && kind <= reflect.Complex128: // which are in the same order here
		return Float32 + Kind(kind-reflect.Float32)
	case kind == reflect.Bool:
		return Bool
	}
	return Composite
}

// A pointerField is a place in a type that holds a pointer.
type pointerField struct {
	path string // ".Cells[0].Name"
	typ  reflect.Type
}

func (f *pointerField) name() string {
	if f.path[0] == '.' {
		return "field " + f.path[1:]
	}
	return "element " + f.path
}

// digest evaluates, modulo a prime, the polynomial with a term (kind+1)·x^offset
// for each scalar in t. That makes it blind to how the scalars are nested, and
// lets an array be summed in logarithmic time.
func digest(t reflect.Type) (sum uint64, bad *pointerField) {
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			term, bad := digest(f.Type)
			if bad != nil {
				bad.path = "." + f.Name + bad.path
				return 0, bad
			}
			sum = mulAdd(term, power(f.Offset), sum)
		}
		return sum, nil
	case reflect.Array:
		group, bad := digest(t.Elem())
		if bad != nil {
			bad.path = "[0]" + bad.path
			return 0, bad
		}
		// The group doubles at each step, and shift is x to its size.
		for n, shift := t.Len(), power(t.Elem().Size()); n > 0; n /= 2 {
			if n%2 == 1 {
				sum = mulAdd(sum, shift, group)
			}
			group, shift = mulAdd(group, shift, group), mulAdd(shift, shift, 0)
		}
		return sum, nil
	}
	if kind := kindOf(t); kind != Composite {
		return uint64(kind) + 1, nil
	}
	return 0, &pointerField{typ: t}
}

const (
	digestPrime = 1<<61 - 1
	digestPoint = goldenRatio % digestPrime // x
)

func mulAdd(a, b, c uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return (bits.Rem64(hi, lo, digestPrime) + c) % digestPrime
}

// power returns x^n.
func power(n uintptr) uint64 {
	result := uint64(1)
	for square := uint64(digestPoint); n > 0; n /= 2 {
		if n%2 == 1 {
			result = mulAdd(result, square, 0)
		}
		square = mulAdd(square, square, 0)
	}
	return result
}
