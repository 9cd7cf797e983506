package codec

import (
	"reflect"
	"slices"
	"unsafe"
)

// Most values are numbers and strings in slices, arrays and structs. Gob would take those a
// number at a time, copy them several times, and drop the sign of a field that is -0.0. So
// they travel flat: a number as it lies in memory, a struct as its fields, and the rest as a
// length and the elements.

const lengthBytes = 8

func isNumber(kind reflect.Kind) bool { return reflect.Bool <= kind && kind <= reflect.Complex128 }

// A form is what the flat coders need to know of a type that has no cycle.
type form struct {
	kind  reflect.Kind
	size  int    // in memory
	least int    // the fewest bytes that a value takes in a message, which is never 0
	field int    // its index in the enclosing struct
	parts []form // the element or the target, or the exported fields
}

// formOf returns the form of a type that can be read from a flat message. Since a pointer is
// the same on the wire as its target, that may have pointers.
func formOf(t reflect.Type, enclosing []reflect.Type) (f form, ok bool) {
	f = form{kind: t.Kind(), size: int(t.Size()), least: lengthBytes}
	if slices.Contains(enclosing, t) || encodesItself(t) {
		return f, false
	}
	switch enclosing = append(enclosing, t); {
	case isNumber(f.kind):
		f.least = f.size
		return f, true
	case f.kind == reflect.Struct:
		f.least = 0
		for field := range t.Fields() {
			if !field.IsExported() {
				continue
			}
			part, ok := formOf(field.Type, enclosing)
			if !ok {
				return f, false
			}
			part.field = field.Index[0]
			f.parts, f.least = append(f.parts, part), f.least+part.least
		}
		return f, f.parts != nil
	case f.kind == reflect.Slice, f.kind == reflect.Array, f.kind == reflect.Pointer:
		part, ok := formOf(t.Elem(), enclosing)
		if f.parts = []form{part}; f.kind == reflect.Pointer {
			f.least = part.least
		} else if f.kind == reflect.Array {
			f.least += t.Len() * part.least
		}
		return f, ok
	}
	return f, f.kind == reflect.String
}

// memory returns the bytes of n numbers from v on. They hold no pointer, and v is addressable.
func (f *form) memory(v reflect.Value, n int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v.UnsafeAddr())), n*f.size)
}

// append takes a value that has no pointers.
func (f *form) append(data []byte, v reflect.Value) []byte {
	switch f.kind {
	case reflect.String:
		return append(wire.AppendUint64(data, uint64(v.Len())), v.String()...)
	case reflect.Struct:
		for i := range f.parts {
			data = f.parts[i].append(data, v.Field(f.parts[i].field))
		}
		return data
	case reflect.Slice, reflect.Array:
		element, n := &f.parts[0], v.Len()
		if data = wire.AppendUint64(data, uint64(n)); n > 0 && isNumber(element.kind) {
			return append(data, element.memory(v.Index(0), n)...)
		}
		for i := range n {
			if cap(data)-len(data) < cap(data)/8 { // append would grow a long message by too little
				data = slices.Grow(data, cap(data))
			}
			data = element.append(data, v.Index(i))
		}
		return data
	default:
		return append(data, f.memory(v, 1)...)
	}
}

// read fills a zero value, and returns the rest of the data.
func (f *form) read(data []byte, v reflect.Value) (rest []byte, ok bool) {
	if len(data) < f.least {
		return nil, false
	}
	switch f.kind {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return f.parts[0].read(data, v.Elem())
	case reflect.Struct:
		ok = true
		for i := 0; i < len(f.parts) && ok; i++ {
			data, ok = f.parts[i].read(data, v.Field(f.parts[i].field))
		}
		return data, ok
	case reflect.String:
		n, data := wire.Uint64(data), data[lengthBytes:]
		if n > uint64(len(data)) {
			return nil, false
		}
		v.SetString(string(data[:n]))
		return data[n:], true
	case reflect.Slice, reflect.Array:
		return f.parts[0].readEach(data[lengthBytes:], v, wire.Uint64(data))
	default:
		return data[copy(f.memory(v, 1), data):], true
	}
}

// readEach fills a slice or an array with elements of this form.
func (f *form) readEach(data []byte, v reflect.Value, length uint64) (rest []byte, ok bool) {
	n := int(length)
	if length > uint64(len(data)/f.least) || v.Kind() == reflect.Array && v.Len() != n {
		return nil, false
	}
	if v.Kind() == reflect.Slice {
		v.Grow(n)
		v.SetLen(n)
	}
	if n > 0 && isNumber(f.kind) {
		return data[copy(f.memory(v.Index(0), n), data):], true
	}
	ok = true
	for i := 0; i < n && ok; i++ {
		data, ok = f.read(data, v.Index(i))
	}
	return data, ok
}
