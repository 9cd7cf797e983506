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

	"github.com/methane/methane/internal/fault"
)

// Gob leaves out unexported fields, turns a pointer to a zero into nil, reads a struct into
// any other with one field in common, and overflows the stack on a cycle. A message must
// arrive as it was sent or not at all, so this file refuses those cases first.

// A shape is what is known of a type without a value.
type shape struct {
	signature uint64
	err       error
	dynamic   bool // it holds an interface
	linked    bool // its values have to be looked at
}

var shapes sync.Map // from a reflect.Type to its shape

func inspect(t reflect.Type) shape {
	if s, known := shapes.Load(t); known {
		return s.(shape)
	}
	hash := fnv.New64a()
	in := inspector{out: hash, root: t}
	in.visit(t)
	in.signature = hash.Sum64()
	shapes.Store(t, in.shape)
	return in.shape
}

type inspector struct {
	shape
	out        io.Writer // takes the type's structure, without its names
	root       reflect.Type
	seen, open []reflect.Type
}

func encodesItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[gob.GobEncoder]()) || t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

func (in *inspector) refuse(format string, args ...any) {
	if in.err == nil {
		in.err = fault.Type.Errorf("cannot encode %v: %s", in.root, fmt.Sprintf(format, args...))
	}
}

func (in *inspector) visit(t reflect.Type) {
	for depth := 0; t.Kind() == reflect.Pointer; depth, t = depth+1, t.Elem() { // it is the same on the wire as its target
		if in.linked = true; depth > suspectDepth {
			in.refuse("%v points to itself", t)
			return
		}
	}
	if encodesItself(t) {
		fmt.Fprint(in.out, t.Name(), ";")
		return
	}
	if t.Kind() == reflect.Struct || t.Name() != "" && (t.Kind() == reflect.Slice || t.Kind() == reflect.Map || t.Kind() == reflect.Array) {
		if slices.Contains(in.open, t) {
			in.linked = true
		}
		if i := slices.Index(in.seen, t); i >= 0 {
			fmt.Fprint(in.out, "#", i, ";")
			return
		}
		in.seen, in.open = append(in.seen, t), append(in.open, t)
		defer func() { in.open = in.open[:len(in.open)-1] }()
	}
	fmt.Fprint(in.out, t.Kind(), "(")
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			if !f.IsExported() && f.Name != "_" {
				in.refuse("field %s of %v is not exported; export it, or give the type a MarshalBinary method", f.Name, t)
			} else if f.IsExported() {
				fmt.Fprint(in.out, f.Name, " ")
				in.visit(f.Type)
			}
		}
	case reflect.Map:
		in.visit(t.Key())
		in.visit(t.Elem())
	case reflect.Slice, reflect.Array:
		in.visit(t.Elem())
	case reflect.Interface:
		in.dynamic, in.linked = true, true
	case reflect.Chan, reflect.Func, reflect.UnsafePointer:
		in.refuse("a %v means nothing in another process", t)
	default:
	}
	fmt.Fprint(in.out, ")")
}

// vet returns why v, which has this shape, cannot be encoded, or else whether an interface in
// it holds a type that no primer describes.
func (s *shape) vet(v reflect.Value) (novel bool, err error) {
	if s.err != nil || !s.linked {
		return false, s.err
	}
	var w walker
	err = w.walk(v)
	return w.novel, err
}

const (
	// Only a path this long is searched for a cycle, so that most values cost no map.
	suspectDepth = 200
	// Gob recurses, and a goroutine's stack ends at a gigabyte.
	maxDepth = 100_000
)

type walker struct {
	novel bool
	depth int
	path  map[link]bool
}

type link struct {
	address uintptr
	length  int
	typ     reflect.Type
}

func (w *walker) walk(v reflect.Value) error {
	t := v.Type()
	if s := inspect(t); s.err != nil || !s.linked {
		return s.err
	}
	w.depth++
	defer func() { w.depth-- }()
	if w.depth > maxDepth {
		return fault.Type.Errorf("cannot encode a %v that is nested over %d deep", t, maxDepth)
	}
	if kind := v.Kind(); w.depth > suspectDepth && (kind == reflect.Pointer || kind == reflect.Map || kind == reflect.Slice) {
		here := link{address: v.Pointer(), typ: t}
		if kind == reflect.Slice {
			here.length = v.Len()
		}
		if w.path[here] {
			return fault.Type.Errorf("cannot encode a %v that leads back to itself", t)
		}
		if w.path == nil {
			w.path = map[link]bool{}
		}
		w.path[here] = true
		defer delete(w.path, here)
	}
	return w.walkInside(v)
}

func (w *walker) walkInside(v reflect.Value) (err error) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			w.novel = w.novel || v.Kind() == reflect.Interface && !isPrimed(v.Elem().Type())
			err = w.walk(v.Elem())
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && err == nil; i++ {
			if err = w.walk(v.Field(i)); err == nil && arrivesNil(v.Field(i)) {
				err = fault.Type.Errorf("cannot encode %v: field %s points to a zero value, and would arrive as nil", v.Type(), v.Type().Field(i).Name)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = w.walk(v.Index(i))
		}
	case reflect.Map:
		for entry := v.MapRange(); err == nil && entry.Next(); {
			if err = w.walk(entry.Key()); err == nil {
				err = w.walk(entry.Value())
			}
		}
	default:
	}
	return err
}

// arrivesNil reports whether a field is a pointer to something that gob omits.
func arrivesNil(field reflect.Value) bool {
	if field.Kind() != reflect.Pointer || field.IsNil() {
		return false
	}
	switch target := field.Elem(); {
	case target.Kind() == reflect.Struct, target.Kind() == reflect.Array, encodesItself(target.Type()):
		return false
	case target.Kind() == reflect.Slice:
		return target.Len() == 0
	default:
		return target.IsZero() || arrivesNil(target)
	}
}
