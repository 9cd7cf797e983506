// Package codec turns Go values into messages, for packages obj and pool.
//
// A message starts with the signature of its type (shape.go). A value without pointers follows as
// it lies in memory, and any other part by part (encode.go, decode.go).
//
// Programs register types, and give them methods, as for encoding/gob. Gob itself would alter
// values: it drops the sign of -0, and confuses nil with empty and with a pointer to zero. So it
// only names the types in interfaces (registry.go).
package codec

import (
	"encoding/binary"
	"reflect"
	"slices"
	"sync"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// wordBytes is the size of a signature, and of a length that is filled in afterwards.
const wordBytes = 8

var wire = binary.LittleEndian

// A codec is what is known of a type as that of a whole message.
type codec struct {
	shape     *shape
	plain     bool // it has no pointers
	signature uint64
	err       error
}

var codecs sync.Map // from a reflect.Type to its *codec

func codecOf[T any]() *codec {
	t := reflect.TypeFor[T]()
	if c, known := codecs.Load(t); known {
		return c.(*codec)
	}
	sh := shapeOf(t)
	c := &codec{shape: sh, signature: sh.signature}
	if e := datatype.Of[T](); e.Err == nil {
		c.plain = true
		c.signature = plainSignature(t, uint64(e.Signature))
	} else {
		c.err = c.fail("encode", sh.err)
	}
	codecs.Store(t, c)
	return c
}

func (c *codec) fail(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Type.Errorf("cannot %s %v: %w", verb, c.shape.typ, err)
}

// Check returns why no value of type T can be encoded, or nil.
func Check[T any]() error { return codecOf[T]().err }

// Signature returns a digest of the fields and kinds of T, which is the same in every program.
func Signature[T any]() uint64 { return codecOf[T]().signature }

// Append appends the message for v to data. With an error, the result is of no use.
func Append[T any](data []byte, v T) ([]byte, error) {
	c := codecOf[T]()
	if c.err != nil {
		return nil, c.err
	}
	data = slices.Grow(data, wordBytes+mem.SizeOf[T]())
	data = wire.AppendUint64(data, c.signature)
	if c.plain {
		return append(data, mem.BytesOf(&v)...), nil
	}
	e := encoder{data: data}
	e.value(c.shape, reflect.ValueOf(new(v)).Elem(), inField)
	return e.data, c.fail("encode", e.err)
}

// Decode returns the value of a message, and keeps no part of data.
func Decode[T any](data []byte) (v T, _ error) {
	c := codecOf[T]()
	d := decoder{data: data}
	switch {
	case c.err != nil:
		return v, c.err
	case d.word() != c.signature, c.plain && len(d.data) != mem.SizeOf[T]():
		return v, fault.Type.Errorf("the message is not an encoded %v", c.shape.typ)
	case c.plain:
		copy(mem.BytesOf(&v), d.data)
		return v, nil
	}
	decoded := new(T) // or v would escape to the heap for a plain type too
	d.whole(c.shape, reflect.ValueOf(decoded).Elem())
	if d.err != nil {
		return v, c.fail("decode", d.err)
	}
	return *decoded, nil
}
