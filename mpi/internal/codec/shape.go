package codec

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A form is how the values of a type travel. See encode.go.
type form uint8

const (
	noForm   form = iota // a pointer, or what cannot travel
	asMemory             // a number or a bool
	asString
	byMethod // GobEncode or MarshalBinary
	asTime
	asStruct
	asInheritor
	asList // a slice or an array
	asMap
	asInterface
)

func formOf(t reflect.Type) form {
	encodesItself := encodes(reflect.PointerTo(t))
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return asTime
	case encodesItself && inherits(t):
		return asInheritor
	case encodesItself:
		return byMethod
	case reflect.Bool <= kind && kind <= reflect.Complex128:
		return asMemory
	}
	return formOfKind[t.Kind()]
}

var formOfKind = map[reflect.Kind]form{
	reflect.String:    asString,
	reflect.Struct:    asStruct,
	reflect.Slice:     asList,
	reflect.Array:     asList,
	reflect.Map:       asMap,
	reflect.Interface: asInterface,
}

// A shape is what is known of a type without a value.
type shape struct {
	typ           reflect.Type
	form          form
	signature     uint64 // tells the type from those with other fields or kinds
	err           error  // why no value of the type can be encoded
	valueReceiver bool   // its method of encoding has one

	// The parts are found on first use, because a type may contain itself.
	key, element func() *shape
	fields       func() []field

	description atomic.Pointer[[]byte] // see registry.go
}

var shapes sync.Map // from a reflect.Type to its *shape

func shapeOf(t reflect.Type) *shape {
	if sh, known := shapes.Load(t); known {
		return sh.(*shape)
	}
	sh := &shape{typ: t, form: formOf(t), valueReceiver: encodes(t)}
	sh.signature, sh.err = signatureOf(t)
	sh.key = sync.OnceValue(func() *shape { return shapeOf(t.Key()) })
	sh.element = sync.OnceValue(func() *shape { return shapeOf(t.Elem()) })
	sh.fields = sync.OnceValue(func() []field { return sh.fieldsIn(t, nil) })
	first, _ := shapes.LoadOrStore(t, sh)
	return first.(*shape)
}

// newValue returns a zero that is addressable.
func (sh *shape) newValue() reflect.Value { return reflect.New(sh.typ).Elem() }

// compare returns an error unless a value whose type has the sender's signature can be received as this one.
func (sh *shape) compare(signature uint64) error {
	if sh.signature != signature {
		return fmt.Errorf("the sender's %v has other fields or kinds", sh.typ)
	}
	return sh.err
}

// A field is a part of a struct that travels.
type field struct {
	*shape
	name     string
	index    []int
	optional bool // see method.go
}

// fieldsIn lists the fields of t, which is sh's own struct or one within it at the given index.
// Only an inheritor can hold a struct that cannot travel whole, and that travels field by field.
func (sh *shape) fieldsIn(t reflect.Type, index []int) (fields []field) {
	for f := range t.Fields() {
		part := field{shape: shapeOf(f.Type), name: f.Name, index: slices.Concat(index, f.Index)}
		switch {
		case f.Name == "_":
		case sh.form == asInheritor && f.Type.PkgPath() == "sync": // a copy of a lock would stay locked
		case part.err != nil && part.form == asStruct:
			fields = append(fields, sh.fieldsIn(f.Type, part.index)...)
		default:
			part.optional = !decodesThroughPointer(sh.typ) && (index != nil || !embedsEncoder(f))
			fields = append(fields, part)
		}
	}
	return fields
}

// A chain of more pointers than this is taken for that of a type that points to itself.
const maxPointers = 200

// followPointers returns what a pointer type leads to, and through how many.
func followPointers(t reflect.Type) (_ reflect.Type, pointers int) {
	for ; t.Kind() == reflect.Pointer && pointers < maxPointers; pointers++ {
		t = t.Elem()
	}
	return t, pointers
}
