package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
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
//	asList       a length, and then oneByOne and each element, or asBlock and the memory of all
//	asMap        a length, and then each key and its element
//	asInterface  the type's place in the message's list, or 0 and its description; then the value
//
// Markers, lengths and places are varints.
const (
	present    = iota
	zero       // such as a nil slice
	nilPointer // plus the number of pointers that lead to it
)

// A list says how its elements follow, because numbers may be received as pointers to numbers.
const (
	oneByOne = iota
	asBlock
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
	inInheritor   bool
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

func (e *encoder) number(n int) { e.data = binary.AppendUvarint(e.data, uint64(n)) }

func appendText[T string | []byte](data []byte, text T) []byte {
	data = binary.AppendUvarint(data, uint64(len(text)))
	return append(data, text...)
}

// value appends v, which is addressable.
func (e *encoder) value(sh *shape, v reflect.Value, at place) {
	if e.err != nil {
		return
	}
	pointers := 0
	for ; v.Kind() == reflect.Pointer; pointers++ {
		sh = sh.element()
		if v.IsNil() {
			e.nilPointer(sh, pointers, at)
			return
		}
		v = v.Elem()
	}
	if sh.travelsAsZero(v, at) {
		e.number(zero)
		return
	}
	e.number(present)
	switch sh.form {
	case asMemory:
		e.data = append(e.data, memoryOf(v)...)
	case asString:
		e.data = appendText(e.data, v.String())
	case byMethod:
		var encoded []byte
		encoded, e.err = marshal(v.Addr().Interface())
		e.data = appendText(e.data, encoded)
	case asTime:
		e.time(v.Addr().Interface().(*time.Time))
	default:
		outer := e.path
		e.descend(sh, v, pointers)
		e.parts(sh, v)
		e.path = outer
	}
}

// nilPointer refuses one where package obj says that it does, which is where gob would.
func (e *encoder) nilPointer(target *shape, pointers int, at place) {
	methodTakesNil := target.form == byMethod && !target.valueReceiver
	if at == inElement && !e.inInheritor && target.form != asInheritor && !methodTakesNil {
		e.err = fmt.Errorf("it has a nil element: a nil pointer to %v", target.typ)
	}
	e.number(nilPointer + pointers)
}

func (sh *shape) travelsAsZero(v reflect.Value, at place) bool {
	if sh.form == byMethod || sh.form == asTime {
		// Gob does not call such a method for a field that is zero, so it may not expect that.
		return at == inField && sh.valueReceiver && hasOnlyZeroBits(v)
	}
	kind := v.Kind()
	return (kind == reflect.Slice || kind == reflect.Map || kind == reflect.Interface) && v.IsNil()
}

// descend adds v, which was reached through so many pointers, to the path.
func (e *encoder) descend(sh *shape, v reflect.Value, pointers int) {
	e.depth += 1 + pointers
	if e.depth > maxDepth {
		e.err = errTooDeep
	}
	var here reference
	switch {
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Map:
		here = reference{sh, v.Pointer(), v.Len()}
	case pointers > 0:
		here = reference{sh, v.UnsafeAddr(), 0}
	default:
		return
	}
	if here == e.landmark {
		e.err = errCycle
	} else if e.depth >= 2*e.landmarkDepth {
		e.landmark, e.landmarkDepth = here, e.depth
	}
}

// parts appends the values that v is made of.
func (e *encoder) parts(sh *shape, v reflect.Value) {
	if e.err != nil {
		return
	}
	switch sh.form {
	case asStruct:
		for _, f := range sh.fields() {
			e.value(f.shape, f.of(v), inField)
		}
	case asInheritor:
		for _, f := range sh.fields() {
			e.inheritorsField(f, f.of(v))
		}
	case asList:
		e.list(sh.element(), v)
	case asMap:
		e.entries(sh.key(), sh.element(), v)
	default:
		e.content(v.Elem())
	}
}

func (e *encoder) list(element *shape, v reflect.Value) {
	e.number(v.Len())
	if element.form == asMemory {
		e.number(asBlock)
		e.data = append(e.data, elementsMemory(v)...)
		return
	}
	e.number(oneByOne)
	for i := range v.Len() {
		e.value(element, v.Index(i), inElement)
	}
}

func (e *encoder) entries(key, element *shape, m reflect.Value) {
	e.number(m.Len())
	k, v := key.newValue(), element.newValue()
	for entry := m.MapRange(); e.err == nil && entry.Next(); {
		k.SetIterKey(entry)
		v.SetIterValue(entry)
		e.value(key, k, inElement)
		e.value(element, v, inElement)
	}
}

// content appends what an interface holds.
func (e *encoder) content(held reflect.Value) {
	sh := shapeOf(held.Type())
	e.err = sh.err
	index := slices.Index(e.types, sh)
	e.number(index + 1)
	if index < 0 {
		e.types = append(e.types, sh)
	}
	v, start := sh.newValue(), len(e.data)
	v.Set(held)
	e.value(sh, v, inElement)
	// Gob may have to see the value, so it is described only once it is known to have no cycle.
	if index < 0 && e.err == nil {
		var description []byte
		description, e.err = sh.describe(held)
		e.data = slices.Insert(e.data, start, description...)
	}
}
