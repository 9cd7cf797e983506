package codec

import (
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
)

// A form is how the values of a type travel. See encode.go.
type form uint8

const (
	noForm   form = iota // what cannot travel
	asMemory             // a number, a bool, or a struct or an array of nothing else
	asString
	byMethod // GobEncode or MarshalBinary
	asTime
	asStruct
	asInheritor
	asArray
	asSlice
	asMap
	asInterface
	asPointer
)

func formOf(t reflect.Type) form {
	encodesItself := encodes(reflect.PointerTo(t))
	switch {
	case t == reflect.TypeFor[time.Time]():
		return asTime
	case encodesItself && inherits(t):
		return asInheritor
	case encodesItself:
		return byMethod
	case isOnlyNumbers(t):
		return asMemory
	}
	return formOfKind[t.Kind()]
}

var formOfKind = map[reflect.Kind]form{
	reflect.String:    asString,
	reflect.Struct:    asStruct,
	reflect.Array:     asArray,
	reflect.Slice:     asSlice,
	reflect.Map:       asMap,
	reflect.Interface: asInterface,
	reflect.Pointer:   asPointer,
}

// isOnlyNumbers reports whether no part of t is a pointer or a lock, or encodes itself.
func isOnlyNumbers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return formOf(t.Elem()) == asMemory
	case reflect.Struct:
		for f := range t.Fields() {
			if formOf(f.Type) != asMemory {
				return false
			}
		}
		return !isLock(t)
	}
	return reflect.Bool <= t.Kind() && t.Kind() <= reflect.Complex128
}

// isLock reports whether t is of package sync. A copy of a lock would stay locked.
func isLock(t reflect.Type) bool { return t.PkgPath() == "sync" }

// A shape is what is known of a type without a value. The encoder and the decoder name a value by
// its shape and its address, which is several times quicker than by a [reflect.Value].
type shape struct {
	typ           reflect.Type
	form          form
	size, align   int
	leastBytes    int    // that follow the marker of any value; see [decoder.claim]
	signature     uint64 // tells the type from those with other fields or kinds
	err           error  // why no value of the type can be encoded
	valueReceiver bool   // its method of encoding has one

	// The parts are set if the type can be encoded.
	key, element *shape
	fields       []field

	description atomic.Pointer[[]byte] // see registry.go
}

// A field is a part of a struct that travels.
type field struct {
	*shape
	name     string
	offset   int
	optional bool // see method.go
}

var (
	shapes  sync.Map   // from a reflect.Type to its *shape
	shaping sync.Mutex // held to add to it
)

func shapeOf(t reflect.Type) *shape {
	if sh, known := shapes.Load(t); known {
		return sh.(*shape)
	}
	shaping.Lock()
	defer shaping.Unlock()
	made := draft{}
	sh := made.shapeOf(t)
	for t, sh := range made {
		shapes.Store(t, sh)
	}
	return sh
}

// A draft has shapes that may lead to each other, and so are published only when all are complete.
type draft map[reflect.Type]*shape

func (made draft) shapeOf(t reflect.Type) *shape {
	if sh, known := shapes.Load(t); known {
		return sh.(*shape)
	}
	if sh := made[t]; sh != nil {
		return sh
	}
	sh := &shape{
		typ: t, form: formOf(t), size: int(t.Size()), align: t.Align(),
		leastBytes: leastBytes(t), valueReceiver: encodes(t),
	}
	sh.signature, sh.err = signatureOf(t)
	made[t] = sh
	if sh.err != nil {
		return sh
	}
	switch sh.form {
	case asStruct, asInheritor:
		sh.fields = made.fieldsIn(sh, t, 0)
	case asMap:
		sh.key, sh.element = made.shapeOf(t.Key()), made.shapeOf(t.Elem())
	case asArray, asSlice, asPointer:
		sh.element = made.shapeOf(t.Elem())
	default:
	}
	return sh
}

// fieldsIn lists the fields of t, which is the owner's own struct or one within it at the given offset.
// Only an inheritor can hold a struct that cannot travel whole, and that travels field by field.
func (made draft) fieldsIn(owner *shape, t reflect.Type, offset int) (fields []field) {
	for f := range t.Fields() {
		if f.Name == "_" || owner.form == asInheritor && isLock(f.Type) {
			continue
		}
		part := field{shape: made.shapeOf(f.Type), name: f.Name, offset: offset + int(f.Offset)}
		if part.err != nil && part.form == asStruct {
			fields = append(fields, made.fieldsIn(owner, f.Type, part.offset)...)
			continue
		}
		part.optional = !decodesThroughPointer(owner.typ) && (t != owner.typ || !embedsEncoder(f))
		fields = append(fields, part)
	}
	return fields
}

// leastBytes counts only the value's own memory, and nothing that it points to.
func leastBytes(t reflect.Type) (n int) {
	switch formOf(t) {
	case asMemory:
		return int(t.Size())
	case asArray:
		return t.Len() * (markerBytes + leastBytes(t.Elem()))
	case asStruct:
		for f := range t.Fields() {
			if f.Name != "_" {
				n += markerBytes + leastBytes(f.Type)
			}
		}
	default:
	}
	return n
}

// isBlockElement reports whether a slice of the type travels as it lies. If the elements have no
// size, nothing in the message would bound their number.
func (sh *shape) isBlockElement() bool { return sh.form == asMemory && sh.size > 0 }

// target returns what a pointer leads to in the end. Any other shape is its own target.
func (sh *shape) target() *shape {
	for sh.form == asPointer {
		sh = sh.element
	}
	return sh
}

// compare returns an error unless a value whose type has the sender's signature can be received as this one.
func (sh *shape) compare(signature uint64) error {
	if sh.signature != signature {
		return fmt.Errorf("the sender's %v has other fields or kinds", sh.typ)
	}
	return sh.err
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
