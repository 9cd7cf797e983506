package codec

import (
	"reflect"
	"slices"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// Encoded returns a message as the elements that it is sent as, so that a receive of numbers
// refuses it. Both types are a byte in memory.
func Encoded(message []byte) []datatype.Encoded { return mem.Cast[datatype.Encoded](message) }

// Bytes is the inverse of [Encoded].
func Bytes(message []datatype.Encoded) []byte { return mem.Cast[byte](message) }

// memoryOf returns the memory of v, which is addressable. It may be written only if it has no pointers.
func memoryOf(v reflect.Value) []byte {
	return mem.Bytes(v.Addr().UnsafePointer(), int(v.Type().Size()))
}

// elementsMemory is memoryOf for the elements of a slice or an array.
func elementsMemory(v reflect.Value) []byte {
	if v.Kind() == reflect.Array {
		return memoryOf(v)
	}
	return mem.Bytes(v.UnsafePointer(), v.Len()*int(v.Type().Elem().Size()))
}

// hasOnlyZeroBits is IsZero, except for -0.
func hasOnlyZeroBits(v reflect.Value) bool {
	return !slices.ContainsFunc(memoryOf(v), func(b byte) bool { return b != 0 })
}

// of returns the field in an addressable struct. It can be read and set even if it is not exported.
func (f field) of(v reflect.Value) reflect.Value {
	v = v.FieldByIndex(f.index)
	if v.CanSet() {
		return v
	}
	return reflect.NewAt(f.typ, v.Addr().UnsafePointer()).Elem()
}
