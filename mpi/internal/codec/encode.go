package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/methane/methane/internal/mem"
)

// A value starts with a marker. Pointers leave no other trace, so a *T may be received as a T. If
// the value is present, what follows depends on its form:
//
//	asMemory     its bytes
//	asString     a length, and so many bytes
//	byMethod     likewise
//	asTime       see time.go
//	asStruct     each field
//	asInheritor  see method.go
//	asArray      each element
//	asSlice      a length, and then oneByOne and each element, or asBlock, padding and the memory of all
//	asMap        a length, and then each key and its element
//	asInterface  the type's place in the message's list, or 0 and its description; then the value
//
// Markers, lengths and places are varints.
const (
	present    = iota
	zero       // such as a nil slice
	nilPointer // plus the number of pointers that lead to it

	markerBytes = 1 // at least
)

// A slice says how its elements follow, because numbers may be received as pointers to numbers.
const (
	oneByOne = iota
	asBlock  // plus the bytes of padding, by which a long block can be used where it is received
)

// The walks recurse, and a goroutine's stack ends at a gigabyte.
const maxDepth = 100_000

var (
	errCycle   = errors.New("the value leads back to itself")
	errTooDeep = fmt.Errorf("the value is nested over %d deep", maxDepth)
)

// An encoder appends values to data. It keeps its first error, and does nothing after that.
type encoder struct {
	data  []byte
	types []*shape // those that the message has described so far
	err   error
	path
}

// A path is what the encoder remembers of the values that enclose the present one.
//
// It finds a cycle by Brent's method: it keeps one of the references that it has passed as a
// landmark, and takes a new one each time that the depth has doubled.
type path struct {
	depth         int
	landmark      reference
	landmarkDepth int
	inOptional    bool // within a field that may be left out
}

// A reference is the target of a pointer, a slice or a map.
type reference struct {
	shape   *shape
	address uintptr
	length  int
}

// A place is where a value stands. A whole message counts as a field.
type place bool

const (
	inField   place = true
	inElement place = false // of a slice, an array, a map or an interface
)

func (e *encoder) number(n int) {
	for ; uint(n) >= 0x80; n = int(uint(n) >> 7) {
		e.data = append(e.data, byte(n)|0x80)
	}
	e.data = append(e.data, byte(n))
}

func appendText[T string | []byte](data []byte, text T) []byte {
	data = binary.AppendUvarint(data, uint64(len(text)))
	return append(data, text...)
}

// value appends the value at p.
func (e *encoder) value(sh *shape, p mem.Pointer, at place) {
	if e.err != nil {
		return
	}
	pointers := 0
	for ; sh.form == asPointer; pointers++ {
		sh, p = sh.element, firstWord(p)
		if p == nil {
			e.number(nilPointer + pointers)
			return
		}
	}
	if sh.travelsAsZero(p, at) {
		e.number(zero)
		return
	}
	e.number(present)
	switch {
	case sh.form == asMemory:
		e.data = append(e.data, mem.Bytes(p, sh.size)...)
	case sh.form == asString:
		e.data = appendText(e.data, *mem.At[string](p))
	case sh.form == asSlice && sh.element.isBlockElement():
		e.block(sh.element, p)
	case sh.form == byMethod:
		var encoded []byte
		encoded, e.err = marshal(reflect.NewAt(sh.typ, p).Interface())
		e.data = appendText(e.data, encoded)
	case sh.form == asTime:
		e.time(mem.At[time.Time](p))
	default:
		outer := e.path
		e.descend(sh, p, pointers)
		e.parts(sh, p)
		e.path = outer
	}
}

func (sh *shape) travelsAsZero(p mem.Pointer, at place) bool {
	switch sh.form {
	case asSlice, asMap, asInterface:
		return firstWord(p) == nil
	case byMethod, asTime:
		// Gob does not call such a method for a field that is zero, so it may not expect that.
		return at == inField && sh.valueReceiver && sh.hasOnlyZeroBits(p)
	default:
		return false
	}
}

// block appends the slice at p as it lies.
func (e *encoder) block(element *shape, p mem.Pointer) {
	first, n := elementsOf(p)
	memory, pad := mem.Bytes(first, n*element.size), 0
	e.number(n)
	if len(memory) >= longBytes {
		pad = padding(len(e.data)+markerBytes, element.align)
	}
	e.number(asBlock + pad)
	for range pad {
		e.data = append(e.data, 0)
	}
	e.data = append(e.data, memory...)
}

// descend adds the value at p, which was reached through so many pointers, to the path.
func (e *encoder) descend(sh *shape, p mem.Pointer, pointers int) {
	e.depth += 1 + pointers
	if e.depth > maxDepth {
		e.err = errTooDeep
	}
	here := reference{shape: sh}
	switch {
	case sh.form == asSlice:
		p, here.length = elementsOf(p)
	case sh.form == asMap:
		p = firstWord(p)
	case pointers == 0:
		return
	}
	here.address = mem.Address(p)
	if here == e.landmark {
		e.err = errCycle
	} else if e.depth >= 2*e.landmarkDepth {
		e.landmark, e.landmarkDepth = here, e.depth
	}
}

// parts appends the values that the one at p is made of.
func (e *encoder) parts(sh *shape, p mem.Pointer) {
	if e.err != nil {
		return
	}
	switch sh.form {
	case asStruct:
		for i := range sh.fields {
			f := &sh.fields[i]
			e.value(f.shape, mem.Add(p, f.offset), inField)
		}
	case asInheritor:
		for _, f := range sh.fields {
			e.inheritorsField(f, mem.Add(p, f.offset))
		}
	case asArray:
		e.elements(sh.element, p, sh.typ.Len())
	case asSlice:
		first, n := elementsOf(p)
		e.number(n)
		e.number(oneByOne)
		e.elements(sh.element, first, n)
	case asMap:
		e.entries(sh.key, sh.element, sh.at(p))
	default:
		e.content(sh.at(p).Elem())
	}
}

func (e *encoder) elements(element *shape, first mem.Pointer, n int) {
	for i := range n {
		e.value(element, mem.Add(first, i*element.size), inElement)
	}
}

func (e *encoder) entries(key, element *shape, m reflect.Value) {
	e.number(m.Len())
	k, v := key.newVariable(), element.newVariable()
	for entry := m.MapRange(); e.err == nil && entry.Next(); {
		k.SetIterKey(entry)
		v.SetIterValue(entry)
		e.value(key, k.address, inElement)
		e.value(element, v.address, inElement)
	}
}

// content appends what an interface holds.
func (e *encoder) content(held reflect.Value) {
	sh := shapeOf(held.Type())
	if e.err = sh.err; e.err != nil {
		return
	}
	index := slices.Index(e.types, sh)
	e.number(index + 1)
	start, isDescribed := len(e.data), index >= 0
	if !isDescribed {
		e.types = append(e.types, sh)
		description := sh.describeBlank()
		e.data, isDescribed = append(e.data, description...), description != nil
	}
	v := sh.newVariable()
	v.Set(held)
	e.value(sh, v.address, inElement)
	// Gob has to see the value itself, which it may only now that that is known to have no cycle.
	if !isDescribed && e.err == nil {
		var description []byte
		description, e.err = sh.describe(held)
		e.data = slices.Insert(e.data, start, description...)
	}
}
