// Package codec turns Go values into messages, for packages obj and pool.
//
// A message starts with the signature of its type. A type without pointers, or a slice of
// numbers, follows as it lies in memory. Any other value follows in encoding/gob. Gob alters
// some values, so the sender looks for those (survey.go), and adds a list of repairs that the
// receiver carries out (repair.go).
package codec

import (
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"sync"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

const signatureBytes = 8

var wire = binary.LittleEndian

var errBroken = errors.New("the message is garbled")

// A form is how the values of a type travel.
type form uint8

const (
	inGob form = iota
	plain      // it has no pointers
	flat       // it is a slice of numbers
)

type codec struct {
	form      form
	signature uint64
	size      int
	shape     *shape
	gob       *gobCoder
	err       error
}

var codecs sync.Map // from a reflect.Type to its *codec

func codecOf[T any]() *codec {
	t := reflect.TypeFor[T]()
	if c, known := codecs.Load(t); known {
		return c.(*codec)
	}
	s := shapeOf(t)
	c := &codec{form: inGob, signature: s.signature, size: int(t.Size()), shape: s, err: s.err}
	c.gob = &gobCoder{shape: s, newBox: func() any { return new(box[T]) }}
	if e := datatype.Of[T](); e.Err == nil {
		c.form, c.signature, c.err = plain, plainSignature(t, uint64(e.Signature)), nil
	} else if isFlat(s) {
		c.form, c.signature = flat, ^s.signature
	}
	codecs.Store(t, c)
	return c
}

// Check returns why no value of type T can be encoded, or nil.
func Check[T any]() error { return codecOf[T]().err }

// Signature returns a digest of the fields and kinds of T, which is the same in every program.
func Signature[T any]() uint64 { return codecOf[T]().signature }

// Append appends the message for v to data.
func Append[T any](data []byte, v T) ([]byte, error) {
	c := codecOf[T]()
	switch c.form {
	case plain:
		data = slices.Grow(data, signatureBytes+c.size)
		return append(wire.AppendUint64(data, c.signature), mem.BytesOf(&v)...), nil
	case flat:
		return appendFlat(data, c.signature, reflect.ValueOf(new(v)).Elem()), nil
	}
	if c.err != nil {
		return nil, c.err
	}
	return appendGob(wire.AppendUint64(data, c.signature), c, &box[T]{V: v})
}

func appendGob[T any](data []byte, c *codec, boxed *box[T]) ([]byte, error) {
	found := newSurvey()
	defer found.release()
	if err := found.top(c.shape, inBox(boxed)); err != nil {
		return nil, err
	}
	if c.shape.piecewise {
		return appendRepairs(data, found.repairs), nil
	}
	boxed.Repaired = len(found.repairs) > 0
	data, err := c.gob.append(data, boxed, found.novel)
	if err != nil || !boxed.Repaired {
		return data, err
	}
	return appendRepairs(data, found.repairs), nil
}

// Decode returns the value of a message, and keeps no part of data.
func Decode[T any](data []byte) (v T, _ error) {
	c := codecOf[T]()
	if c.err != nil {
		return v, c.err
	}
	if len(data) < signatureBytes {
		return v, wrongType[T]()
	}
	signature, body := wire.Uint64(data), data[signatureBytes:]
	switch {
	case c.form == plain && signature == c.signature && len(body) == c.size:
		copy(mem.BytesOf(&v), body)
		return v, nil
	case c.form == flat && signature == c.signature:
		return decodeFlat[T](body)
	case c.form == flat && signature == nilFlat(c.signature):
		return v, nil
	case c.form == plain || signature != c.shape.signature:
		return v, wrongType[T]()
	}
	boxed, err := decodeGob[T](body, c)
	if err != nil {
		return v, fault.Type.Errorf("cannot decode %v: %w", c.shape.typ, err)
	}
	return boxed.V, nil
}

func decodeGob[T any](data []byte, c *codec) (*box[T], error) {
	if c.shape.piecewise {
		boxed := new(box[T])
		return boxed, decodeAndMend(inBox(boxed), data)
	}
	decoded, rest, err := c.gob.decode(data)
	if err != nil {
		return nil, err
	}
	boxed := decoded.(*box[T])
	if !boxed.Repaired {
		return boxed, nil
	}
	return boxed, decodeAndMend(inBox(boxed), rest)
}

func decodeAndMend(v reflect.Value, data []byte) error {
	repairs, err := decodeRepairs(data)
	if err != nil {
		return err
	}
	return mend(v, repairs)
}

func wrongType[T any]() error {
	return fault.Type.Errorf("the message is not an encoded %v", reflect.TypeFor[T]())
}
