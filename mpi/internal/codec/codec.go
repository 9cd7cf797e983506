// Package codec turns Go values into messages with encoding/gob, for packages obj and pool.
//
// A message is the signature of its type, the length of gob's description of the type, that
// description, and the value. Reading a description costs far more than a small value does,
// so coders that have dealt with it are kept, and each message can still be read alone.
// A type without pointers, or a slice of numbers, follows its signature as it lies in memory.
package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"reflect"
	"sync"

	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/internal/fault"
)

const (
	signatureBytes = 8
	headerBytes    = signatureBytes + 4
	// A coder keeps a buffer as long as its longest message, so it is dropped after a longer one.
	keptBytes = 1 << 20
)

var wire = binary.LittleEndian

// A box lets gob take what it refuses at the top: a nil pointer, or an interface.
type box[T any] struct {
	V      T
	Points bool // V is a pointer and not nil, which gob forgets if it points to a zero
}

type codec[T any] struct {
	shape
	flat               bool
	encoders, decoders sync.Pool
}

var codecs sync.Map // from a reflect.Type to its *codec

func codecOf[T any]() *codec[T] {
	t := reflect.TypeFor[T]()
	c, known := codecs.Load(t)
	if !known {
		c, _ = codecs.LoadOrStore(t, &codec[T]{shape: inspect(t), flat: isFlat(t)})
	}
	return c.(*codec[T])
}

// Check returns why no value of type T can be encoded, or nil.
func Check[T any]() error {
	if datatype.Of[T]().Err == nil {
		return nil
	}
	return codecOf[T]().err
}

func init() {
	// Gob knows the basic types and slices of them in an interface, but not these.
	gob.Register([]any(nil))
	gob.Register(map[string]any(nil))
}

// An appender is an io.Writer that appends.
type appender struct{ data []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.data = append(a.data, p...)
	return len(p), nil
}

type encoder struct {
	gob         *gob.Encoder
	out         appender
	description []byte // empty if the types depend on the value, and so travel within it
}

// Append appends the message for v to data.
func Append[T any](data []byte, v T) ([]byte, error) {
	if plain, err := datatype.Slice([]T{v}); err == nil {
		return append(wire.AppendUint64(data, uint64(plain.Signature)), plain.Bytes()...), nil
	}
	c, boxed := codecOf[T](), &box[T]{V: v}
	value := reflect.ValueOf(&boxed.V).Elem()
	if c.flat {
		return append(wire.AppendUint64(data, ^c.signature), flatBytes(value)...), nil
	}
	if err := c.vet(value); err != nil {
		return nil, err
	}
	boxed.Points = value.Kind() == reflect.Pointer && !value.IsNil()
	e, _ := c.encoders.Get().(*encoder)
	if e == nil {
		e = c.newEncoder()
	}
	e.out.data = append(wire.AppendUint32(wire.AppendUint64(data, c.signature), uint32(len(e.description))), e.description...)
	if err := e.gob.Encode(boxed); err != nil {
		return nil, fault.Type.Errorf("cannot encode %v: %w", reflect.TypeFor[T](), err)
	}
	message := e.out.data
	if e.out.data = nil; len(e.description) > 0 && len(message)-len(data) <= keptBytes {
		c.encoders.Put(e)
	}
	return message, nil
}

func (c *codec[T]) newEncoder() *encoder {
	e := new(encoder)
	if e.gob = gob.NewEncoder(&e.out); c.dynamic {
		return e
	}
	// The description is what the first of two equal values has in front.
	if e.gob.Encode(new(box[T])) == nil {
		first := len(e.out.data)
		if e.gob.Encode(new(box[T])) == nil {
			e.description = e.out.data[:2*first-len(e.out.data)]
			return e
		}
	}
	e.gob = gob.NewEncoder(&e.out) // the zero value cannot be encoded, though others may
	return e
}

type decoder struct {
	gob         *gob.Decoder
	in          bytes.Reader
	description []byte
}

// Decode returns the value of a message, and keeps no part of data.
func Decode[T any](data []byte) (v T, _ error) {
	if e := datatype.Of[T](); e.Err == nil {
		if len(data) != signatureBytes+e.Size || wire.Uint64(data) != uint64(e.Signature) {
			return v, wrongType[T]()
		}
		room := make([]T, 1)
		plain, _ := datatype.Slice(room) // the type has just been checked
		copy(plain.Bytes(), data[signatureBytes:])
		return room[0], nil
	}
	c := codecOf[T]()
	if c.err != nil {
		return v, c.err
	}
	if c.flat && len(data) >= signatureBytes && wire.Uint64(data) == ^c.signature {
		return decodeFlat[T](data[signatureBytes:])
	}
	if len(data) < headerBytes || wire.Uint64(data) != c.signature || int(wire.Uint32(data[signatureBytes:])) > len(data)-headerBytes {
		return v, wrongType[T]()
	}
	stream := data[headerBytes:]
	description := stream[:wire.Uint32(data[signatureBytes:])]
	d, _ := c.decoders.Get().(*decoder)
	if d != nil && bytes.Equal(d.description, description) {
		stream = stream[len(description):]
	} else {
		d = &decoder{description: bytes.Clone(description)}
		d.gob = gob.NewDecoder(&d.in)
	}
	d.in.Reset(stream)
	var boxed box[T]
	if err := d.gob.Decode(&boxed); err != nil {
		return v, fault.Type.Errorf("cannot decode %v: %w", reflect.TypeFor[T](), err)
	}
	if d.in.Reset(nil); len(description) > 0 && len(data) <= keptBytes {
		c.decoders.Put(d)
	}
	if value := reflect.ValueOf(&boxed.V).Elem(); boxed.Points && value.Kind() == reflect.Pointer && value.IsNil() {
		value.Set(reflect.New(value.Type().Elem()))
	}
	return boxed.V, nil
}

func wrongType[T any]() error {
	return fault.Type.Errorf("the message is not an encoded %v", reflect.TypeFor[T]())
}
