package codec

import (
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"
)

// encodes reports whether the method set of t has a method of encoding.
func encodes(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[gob.GobEncoder]()) ||
		t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

// marshal prefers the method that gob does.
func marshal(pointer any) (_ []byte, err error) {
	defer catchPanic(&err)
	if encoder, ok := pointer.(gob.GobEncoder); ok {
		return encoder.GobEncode()
	}
	return pointer.(encoding.BinaryMarshaler).MarshalBinary()
}

// unmarshal calls the counterpart of the method that marshal does.
func unmarshal(pointer any, data []byte) (err error) {
	defer catchPanic(&err)
	_, forGob := pointer.(gob.GobEncoder)
	if decoder, ok := pointer.(gob.GobDecoder); ok && forGob {
		return decoder.GobDecode(data)
	}
	if decoder, ok := pointer.(encoding.BinaryUnmarshaler); ok && !forGob {
		return decoder.UnmarshalBinary(data)
	}
	return fmt.Errorf("%T has a method to encode itself, and none to decode that", pointer)
}

// catchPanic is needed because a method may be called on a zero, or through a nil pointer.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a method of encoding or decoding has panicked: %v", cause)
	}
}
