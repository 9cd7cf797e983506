package codec

import (
	"encoding"
	"encoding/gob"
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/methane/methane/internal/fault"
)

// A shape is what is known of a type without a value.
type shape struct {
	typ reflect.Type
	// signature tells the type from those with other fields or kinds. Gob would read a struct
	// into any other that has one field in common with it.
	signature uint64
	err       error // why no value of the type can be encoded

	encodesItself bool // it has GobEncode or MarshalBinary
	inherits      bool // that method is an embedded field's, and so leaves out the other fields
	piecewise     bool // it is or holds a struct that gob cannot receive; see inherit.go
	indirect      bool // it holds a pointer or a map, so gob may refuse some of its values
	dynamic       bool // it holds an interface
	primed        bool // in an interface, it teaches a primed coder nothing new
	exact         bool // gob carries every value of it intact, so none needs to be looked at

	// parts returns the shapes of a struct's fields, a map's key and element, or the element of
	// anything else. It is a function because a type may contain itself.
	parts     func() []*shape
	partCoder func() *gobCoder
}

var shapes sync.Map // from a reflect.Type to its *shape

func shapeOf(t reflect.Type) *shape {
	if s, known := shapes.Load(t); known {
		return s.(*shape)
	}
	s := &shape{typ: t, encodesItself: encoderOf(t) != nil, inherits: inherits(t), primed: isPrimed(t), exact: true}
	s.parts = sync.OnceValue(func() []*shape { return partsOf(t) })
	s.partCoder = sync.OnceValue(func() *gobCoder { return newPartCoder(s) })
	hash := fnv.New64a()
	in := inspector{shape: s, out: hash}
	in.visit(t)
	s.signature = hash.Sum64()
	first, _ := shapes.LoadOrStore(t, s)
	return first.(*shape)
}

func partsOf(t reflect.Type) (parts []*shape) {
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			parts = append(parts, shapeOf(f.Type))
		}
		return parts
	case reflect.Map:
		return []*shape{shapeOf(t.Key()), shapeOf(t.Elem())}
	default:
		return []*shape{shapeOf(t.Elem())}
	}
}

var timeType = reflect.TypeFor[time.Time]()

// encoderOf returns the interface through which gob lets a type encode itself, or nil.
func encoderOf(t reflect.Type) reflect.Type {
	for _, encoder := range []reflect.Type{reflect.TypeFor[gob.GobEncoder](), reflect.TypeFor[encoding.BinaryMarshaler]()} {
		if reflect.PointerTo(t).Implements(encoder) {
			return encoder
		}
	}
	return nil
}

// An inspector fills in a shape from all the types that its own is made of.
type inspector struct {
	*shape
	out  io.Writer // takes the type's structure, for its signature
	seen []reflect.Type
}

func (in *inspector) refuse(format string, args ...any) {
	if in.err == nil {
		in.err = fault.Type.Errorf("cannot encode %v: %s", in.typ, fmt.Sprintf(format, args...))
	}
}

func (in *inspector) visit(t reflect.Type) {
	// A pointer has the signature of its target, so that one may be received as the other.
	for depth := 0; t.Kind() == reflect.Pointer; depth, t = depth+1, t.Elem() {
		in.exact, in.indirect = false, true
		if depth > suspectDepth {
			in.refuse("%v points to itself", t)
			return
		}
	}
	if encoderOf(t) != nil {
		in.exact = false
		fmt.Fprint(in.out, t.PkgPath(), ".", t.Name(), ";")
		if inherits(t) {
			in.piecewise = in.piecewise || decodesThroughPointer(t)
			for f := range t.Fields() {
				fmt.Fprint(in.out, f.Name, " ", f.Type.Kind(), ";")
			}
		}
		return
	}
	isContainer := t.Kind() == reflect.Slice || t.Kind() == reflect.Map || t.Kind() == reflect.Array
	if t.Kind() == reflect.Struct || t.Name() != "" && isContainer {
		if i := slices.Index(in.seen, t); i >= 0 {
			fmt.Fprint(in.out, "#", i, ";")
			return
		}
		in.seen = append(in.seen, t)
	}
	fmt.Fprint(in.out, t.Kind(), "(")
	switch t.Kind() {
	case reflect.Struct:
		in.visitFields(t)
	case reflect.Map:
		in.exact, in.indirect = false, true
		in.visit(t.Key())
		in.visit(t.Elem())
	case reflect.Slice:
		in.exact = false
		in.visit(t.Elem())
	case reflect.Array:
		fmt.Fprint(in.out, t.Len(), " ")
		in.visit(t.Elem())
	case reflect.Interface:
		in.exact, in.dynamic = false, true
	case reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128:
		in.exact = false
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		in.refuse("a %v means nothing in another process", t)
	default:
	}
	fmt.Fprint(in.out, ")")
}

func (in *inspector) visitFields(t reflect.Type) {
	for f := range t.Fields() {
		switch {
		case f.IsExported():
			fmt.Fprint(in.out, f.Index, f.Name, " ")
			if f.Type.Kind() == reflect.Pointer { // here it matters, since it may be nil
				fmt.Fprint(in.out, "*")
			}
			in.visit(f.Type)
		case f.Name != "_":
			in.refuse("field %s of %v is not exported; export it, or give the type a MarshalBinary method", f.Name, t)
		}
	}
}

// plainSignature is the signature of a type without pointers. Its layout has the size and
// place of each number, and this adds what the fields are called.
func plainSignature(t reflect.Type, layout uint64) uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, layout, ":")
	writeNames(hash, t)
	return hash.Sum64()
}

func writeNames(out io.Writer, t reflect.Type) {
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			fmt.Fprint(out, f.Name, "(")
			writeNames(out, f.Type)
			fmt.Fprint(out, ")")
		}
	case reflect.Array:
		fmt.Fprint(out, "[", t.Len(), "]")
		writeNames(out, t.Elem())
	default:
	}
}
