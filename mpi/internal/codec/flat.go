package codec

import (
	"reflect"
	"unsafe"
)

// A slice of numbers is the commonest large value, and gob would copy it several times, a
// number at a time. So it travels as it lies in memory.

func isFlat(t reflect.Type) bool {
	if t.Kind() != reflect.Slice || encodesItself(t) || encodesItself(t.Elem()) {
		return false
	}
	return reflect.Int <= t.Elem().Kind() && t.Elem().Kind() <= reflect.Complex128
}

// flatBytes returns the memory of a flat slice, which is valid as bytes since it has no pointers.
func flatBytes(slice reflect.Value) []byte {
	return unsafe.Slice((*byte)(slice.UnsafePointer()), slice.Len()*int(slice.Type().Elem().Size()))
}

func decodeFlat[T any](data []byte) (v T, _ error) {
	slice := reflect.ValueOf(&v).Elem()
	size := int(slice.Type().Elem().Size())
	if len(data)%size != 0 {
		return v, wrongType[T]()
	}
	slice.Grow(len(data) / size)
	slice.SetLen(len(data) / size)
	copy(flatBytes(slice), data)
	return v, nil
}
