// Package codec turns Go values into messages with encoding/gob, for packages obj and pool.
//
// A message is the signature of its type, the length of a primer, the primer, and the value.
// The primer is a gob stream that describes the type. That costs far more to read than a small
// value does, so primed coders are kept, and each message can still be read alone.
// A type without pointers, or a slice of numbers, follows its signature as it lies in memory.
package codec

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"reflect"
	"slices"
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

// common holds the types that need a description, and are often found in an interface.
var common = []any{[]any{}, map[string]any{}, []string{}, []int{}, []float64{}}

func init() {
	for _, v := range common {
		gob.Register(v)
	}
}

// isPrimed reports whether a primed coder learns nothing new from a type in an interface.
func isPrimed(t reflect.Type) bool {
	return t.PkgPath() == "" && t.Name() != "" || slices.ContainsFunc(common, func(v any) bool { return reflect.TypeOf(v) == t })
}

// An appender is an io.Writer that appends.
type appender struct{ data []byte }

func (a *appender) Write(p []byte) (int, error) {
	a.data = append(a.data, p...)
	return len(p), nil
}

type encoder struct {
	gob    *gob.Encoder
	out    appender
	primer []byte // empty in one that serves a single value
}

// Append appends the message for v to data.
func Append[T any](data []byte, v T) ([]byte, error) {
	if datatype.Of[T]().Err == nil {
		plain, _ := datatype.Slice([]T{v}) // the type has just been checked
		return append(wire.AppendUint64(slices.Grow(data, signatureBytes+plain.Size), uint64(plain.Signature)), plain.Bytes()...), nil
	}
	c, boxed := codecOf[T](), &box[T]{V: v}
	value := reflect.ValueOf(&boxed.V).Elem()
	if c.flat {
		return append(wire.AppendUint64(data, ^c.signature), flatBytes(value)...), nil
	}
	novel, err := c.vet(value)
	if err != nil {
		return nil, err
	}
	boxed.Points = value.Kind() == reflect.Pointer && !value.IsNil()
	e := c.encoder(novel)
	e.out.data = append(wire.AppendUint32(wire.AppendUint64(data, c.signature), uint32(len(e.primer))), e.primer...)
	if err := e.gob.Encode(boxed); err != nil {
		return nil, fault.Type.Errorf("cannot encode %v: %w", reflect.TypeFor[T](), err)
	}
	message := e.out.data
	if e.out.data = nil; len(e.primer) > 0 && len(message)-len(data) <= keptBytes {
		c.encoders.Put(e)
	}
	return message, nil
}

func newEncoder() *encoder {
	e := new(encoder)
	e.gob = gob.NewEncoder(&e.out)
	return e
}

// encoder returns a primed one, unless the value would teach it types that decoders lack.
func (c *codec[T]) encoder(novel bool) *encoder {
	if novel {
		return newEncoder()
	}
	if e, ok := c.encoders.Get().(*encoder); ok {
		return e
	}
	e := newEncoder()
	if e.gob.Encode(new(box[T])) != nil || c.dynamic && e.gob.Encode(common) != nil {
		return newEncoder() // the zero value cannot be encoded, though others may
	}
	e.primer = e.out.data
	return e
}

type decoder struct {
	gob    *gob.Decoder
	in     bytes.Reader
	primer []byte
}

func (c *codec[T]) decoder(primer []byte) (d *decoder, err error) {
	if len(primer) > 0 {
		if d, ok := c.decoders.Get().(*decoder); ok && bytes.Equal(d.primer, primer) {
			return d, nil
		}
	}
	d = &decoder{primer: bytes.Clone(primer)}
	d.in.Reset(primer)
	if d.gob = gob.NewDecoder(&d.in); len(primer) > 0 {
		if err = d.gob.Decode(new(box[T])); err == nil && c.dynamic {
			err = d.gob.Decode(new([]any))
		}
	}
	return d, err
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
	primer := data[headerBytes:][:wire.Uint32(data[signatureBytes:])]
	var boxed box[T]
	d, err := c.decoder(primer)
	if err == nil {
		d.in.Reset(data[headerBytes+len(primer):])
		err = d.gob.Decode(&boxed)
	}
	if err != nil {
		return v, fault.Type.Errorf("cannot decode %v: %w", reflect.TypeFor[T](), err)
	}
	if d.in.Reset(nil); len(primer) > 0 && len(data) <= keptBytes {
		c.decoders.Put(d)
	}
	if value := reflect.ValueOf(&boxed.V).Elem(); boxed.Points && value.Kind() == reflect.Pointer && value.IsNil() {
		value.Set(reflect.New(value.Type().Elem()))
	}
	return boxed.V, nil
}

// A Scratch is room for a message that is not needed beyond one call.
type Scratch struct{ Data []byte }

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// NewScratch returns one whose Data is empty.
func NewScratch() *Scratch { return scratches.Get().(*Scratch) }

// Release gives the room back.
func (s *Scratch) Release() {
	if s.Data = s.Data[:0]; cap(s.Data) <= 2*keptBytes {
		scratches.Put(s)
	}
}

func wrongType[T any]() error {
	return fault.Type.Errorf("the message is not an encoded %v", reflect.TypeFor[T]())
}
