package codec

import "reflect"

// A slice of numbers is the commonest large value, and gob would copy it several times, a
// number at a time. So it travels as it lies in memory.

func isFlat(s *shape) bool {
	if s.typ.Kind() != reflect.Slice || s.encodesItself || s.parts()[0].encodesItself {
		return false
	}
	kind := s.typ.Elem().Kind()
	return reflect.Int <= kind && kind <= reflect.Complex128
}

// nilFlat returns the signature that stands for a nil slice, as opposed to an empty one.
func nilFlat(signature uint64) uint64 { return signature + 1 }

func appendFlat(data []byte, signature uint64, slice reflect.Value) []byte {
	if slice.IsNil() {
		signature = nilFlat(signature)
	}
	return append(wire.AppendUint64(data, signature), flatBytes(slice)...)
}

func decodeFlat[T any](data []byte) (v T, _ error) {
	slice := reflect.ValueOf(&v).Elem()
	size := int(slice.Type().Elem().Size())
	if len(data)%size != 0 {
		return v, wrongType[T]()
	}
	if len(data) == 0 {
		slice.Set(reflect.MakeSlice(slice.Type(), 0, 0))
	}
	slice.Grow(len(data) / size)
	slice.SetLen(len(data) / size)
	copy(flatBytes(slice), data)
	return v, nil
}
