package codec

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"slices"

	"github.com/methane/methane/datatype"
)

// signatureOf returns the signature of a type with pointers, and why it cannot be encoded, if so.
func signatureOf(t reflect.Type) (uint64, error) {
	hash := fnv.New64a()
	in := inspector{out: hash}
	in.visit(t)
	return hash.Sum64(), in.err
}

// An inspector writes out the structure of a type, and keeps the first fault that it finds in it.
type inspector struct {
	out  io.Writer
	seen []reflect.Type
	err  error
}

func (in *inspector) write(parts ...any) { fmt.Fprintln(in.out, parts...) }

func (in *inspector) refuse(format string, args ...any) {
	in.err = cmp.Or(in.err, fmt.Errorf(format, args...))
}

// visit gives a pointer the signature of its target, so that one may be received as the other.
func (in *inspector) visit(t reflect.Type) {
	t, _ = followPointers(t)
	if i := slices.Index(in.seen, t); i >= 0 {
		in.write("#", i)
		return
	}
	form := formOf(t)
	if form == asStruct || t.Name() != "" && (form == asArray || form == asSlice || form == asMap) {
		in.seen = append(in.seen, t)
	}
	if form != byMethod { // whose kind is its own business
		in.write(t.Kind())
	}
	in.write("(")
	switch form {
	case byMethod, asTime:
		in.write(t.PkgPath(), t.Name())
	case asInheritor: // whose fields bring their own signatures
		in.write(t.PkgPath(), t.Name())
		for f := range t.Fields() {
			in.write(f.Name, f.Type.Kind())
		}
	case asStruct:
		in.visitFields(t)
	case asMemory:
		in.write(t.Size())
		in.visitMemory(t)
	case asArray:
		in.write(t.Len())
		in.visit(t.Elem())
	case asSlice:
		in.visit(t.Elem())
	case asMap:
		in.visit(t.Key())
		in.visit(t.Elem())
	case noForm, asPointer: // the latter leads only to pointers
		in.refuse("a %v means nothing in another process", t)
	default:
	}
	in.write(")")
}

func (in *inspector) visitFields(t reflect.Type) {
	for f := range t.Fields() {
		if f.IsExported() {
			in.write(f.Index, f.Name, f.Type.Kind() == reflect.Pointer) // here it matters, since it may be nil
			in.visit(f.Type)
		} else if f.Name != "_" {
			in.refuse("field %s of %v is not exported; export it, or give the type a MarshalBinary method",
				f.Name, t)
		}
	}
}

// plainSignature is the signature of a whole message without pointers.
func plainSignature(t reflect.Type) uint64 {
	hash := fnv.New64a()
	in := inspector{out: hash}
	in.visitMemory(t)
	return hash.Sum64()
}

// visitMemory writes out the name, the place and the kind of each part of a type that travels as it lies.
func (in *inspector) visitMemory(t reflect.Type) {
	switch t.Kind() {
	case reflect.Struct:
		for f := range t.Fields() {
			in.write(f.Name, f.Offset, "(")
			in.visitMemory(f.Type)
			in.write(")")
		}
	case reflect.Array:
		in.write(t.Len())
		in.visitMemory(t.Elem())
	default:
		in.write(datatype.Pointee(reflect.New(t).Interface()).Kind) // which takes an int for an int64
	}
}
