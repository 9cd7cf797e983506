// Package codec turns Go values into messages, for packages obj and pool.
//
// A message starts with the signature of its type (signature.go). A value without pointers follows as
// it lies in memory, and any other part by part (encode.go, decode.go). A part that is a slice of
// numbers, or of structs of numbers, is one block, which the receiver can use in place (store.go).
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
	if datatype.Of[T]().Err == nil {
		c.plain = true
		c.signature = plainSignature(t)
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
	e.value(c.shape, mem.PointerTo(new(v)), inField)
	return e.data, c.fail("encode", e.err)
}

// Put makes room's Data the message for v.
func Put[T any](room *Scratch, v T) (err error) {
	room.Data, err = Append(room.Data[:0], v)
	return err
}

// Decode returns the value of a message, and keeps no part of data.
func Decode[T any](data []byte) (T, error) { return decode[T](&decoder{data: data}) }

// Take is like [Decode], but may leave long strings and slices of numbers where they are (store.go).
// The memory is then the value's, and room is left with none.
func Take[T any](room *Scratch) (T, error) {
	d := decoder{data: room.Data, store: keepingStore(room.Data)}
	v, err := decode[T](&d)
	if d.hasKept {
		room.Data = nil
	}
	return v, err
}

func decode[T any](d *decoder) (v T, _ error) {
	c := codecOf[T]()
	d.unclaimed = len(d.data)
	switch {
	case c.err != nil:
		return v, c.err
	case d.word() != c.signature, c.plain && d.left() != mem.SizeOf[T]():
		return v, fault.Type.Errorf("the message is not an encoded %v", c.shape.typ)
	case c.plain:
		copy(mem.BytesOf(&v), d.data[d.read:])
		return v, nil
	}
	decoded := new(T) // or v would escape to the heap for a plain type too
	d.whole(c.shape, mem.PointerTo(decoded))
	if d.err != nil {
		return v, c.fail("decode", d.err)
	}
	return *decoded, nil
}
