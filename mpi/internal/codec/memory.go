package codec

import (
	"reflect"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// Encoded returns a message as the elements that it is sent as, so that a receive of numbers
// refuses it. Both types are a byte in memory.
func Encoded(message []byte) []datatype.Encoded { return mem.Cast[datatype.Encoded](message) }

// Bytes is the inverse of [Encoded].
func Bytes(message []datatype.Encoded) []byte { return mem.Cast[byte](message) }

// flatBytes returns the memory of a slice of numbers, which is valid as bytes since it has no pointers.
func flatBytes(slice reflect.Value) []byte {
	return mem.Bytes(slice.UnsafePointer(), slice.Len()*int(slice.Type().Elem().Size()))
}

// memoryOf returns the memory of v, or of a copy if it has no address. Only that of a number may be written.
func memoryOf(v reflect.Value) []byte {
	return mem.Bytes(addressable(v).Addr().UnsafePointer(), int(v.Type().Size()))
}

// fieldOf returns a field of an addressable struct, which can be read and set even if it is not exported.
func fieldOf(v reflect.Value, i int) reflect.Value {
	field := v.Field(i)
	if field.CanSet() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// addressable returns v, or a copy if it has no address.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return v
	}
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	return copied
}
