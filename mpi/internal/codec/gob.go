package codec

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/methane/methane/internal/fault"
)

// A section is one value in gob: the length of a primer, the primer, and the value. The primer
// is a gob stream that describes the type. That costs far more to read than a small value does,
// so primed coders are kept, and each section can still be read alone.

const (
	lengthBytes = 4
	// A coder keeps a buffer as long as its longest section, so it is dropped after a longer one.
	keptBytes = 1 << 20
)

// common holds the types that need a description, and are often found in an interface.
var common = []any{[]any{}, map[string]any{}, []string{}, []int{}, []float64{}}

func init() {
	for _, v := range common {
		gob.Register(v)
	}
}

func isPrimed(t reflect.Type) bool {
	predeclared := t.PkgPath() == "" && t.Name() != ""
	return predeclared || slices.ContainsFunc(common, func(v any) bool { return reflect.TypeOf(v) == t })
}

// A box lets gob take what it refuses at the top: a nil pointer, or an interface.
type box[T any] struct {
	V        T
	Repaired bool // repairs follow the section
}

// A gobCoder writes and reads the sections of one type.
type gobCoder struct {
	shape              *shape
	newBox             func() any // returns a pointer to a struct whose first field is the value
	encoders, decoders sync.Pool
}

// newPartCoder returns the coder for a part of a value, whose type is known only at run time.
func newPartCoder(s *shape) *gobCoder {
	boxType := reflect.StructOf([]reflect.StructField{{Name: "V", Type: s.typ}})
	return &gobCoder{shape: s, newBox: func() any { return reflect.New(boxType).Interface() }}
}

// inBox returns the value in a box. It is addressable.
func inBox(boxed any) reflect.Value { return reflect.ValueOf(boxed).Elem().Field(0) }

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

func (e *encoder) encode(v any) (err error) {
	defer catchPanic(&err)
	return e.gob.Encode(v)
}

// catchPanic is needed because gob calls a type's methods even through a nil pointer.
func catchPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("a method that gob called has panicked: %v", cause)
	}
}

// append appends a section to data. It is novel if an interface in it holds a type that is not primed.
func (c *gobCoder) append(data []byte, boxed any, novel bool) ([]byte, error) {
	e := c.encoder(novel)
	e.out.data = append(wire.AppendUint32(data, uint32(len(e.primer))), e.primer...)
	if err := e.encode(boxed); err != nil {
		return nil, fault.Type.Errorf("cannot encode %v: %w", c.shape.typ, err)
	}
	grown := e.out.data
	e.out.data = nil
	if len(e.primer) > 0 && len(grown)-len(data) <= keptBytes {
		c.encoders.Put(e)
	}
	return grown, nil
}

func newEncoder() *encoder {
	e := new(encoder)
	e.gob = gob.NewEncoder(&e.out)
	return e
}

// encoder returns a primed one, unless the value would teach it types that decoders lack.
func (c *gobCoder) encoder(novel bool) *encoder {
	if novel {
		return newEncoder()
	}
	if e, ok := c.encoders.Get().(*encoder); ok {
		return e
	}
	e := newEncoder()
	if e.encode(c.newBox()) != nil || c.shape.dynamic && e.encode(common) != nil {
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

// decode reads the section that data starts with, and returns what follows it.
func (c *gobCoder) decode(data []byte) (boxed any, rest []byte, err error) {
	defer catchPanic(&err)
	if len(data) < lengthBytes || int(wire.Uint32(data)) > len(data)-lengthBytes {
		return nil, nil, errBroken
	}
	primer := data[lengthBytes:][:wire.Uint32(data)]
	d, err := c.decoder(primer)
	if err != nil {
		return nil, nil, err
	}
	boxed = c.newBox()
	d.in.Reset(data[lengthBytes+len(primer):])
	if err := d.gob.Decode(boxed); err != nil {
		return nil, nil, err
	}
	rest = data[len(data)-d.in.Len():]
	d.in.Reset(nil)
	if len(primer) > 0 && len(data)-len(rest) <= keptBytes {
		c.decoders.Put(d)
	}
	return boxed, rest, nil
}

func (c *gobCoder) decoder(primer []byte) (*decoder, error) {
	if len(primer) > 0 {
		if d, ok := c.decoders.Get().(*decoder); ok && bytes.Equal(d.primer, primer) {
			return d, nil
		}
	}
	d := &decoder{primer: bytes.Clone(primer)}
	d.in.Reset(primer)
	d.gob = gob.NewDecoder(&d.in)
	if len(primer) == 0 {
		return d, nil
	}
	err := d.gob.Decode(c.newBox())
	if err == nil && c.shape.dynamic {
		err = d.gob.Decode(new([]any))
	}
	return d, err
}

// encodePart returns the section of a part that a repair brings.
func encodePart(v reflect.Value, novel bool) ([]byte, error) {
	s := shapeOf(v.Type())
	boxed := s.partCoder().newBox()
	inBox(boxed).Set(v)
	return s.partCoder().append(nil, boxed, novel && s.dynamic)
}

func decodePart(data []byte, t reflect.Type) (reflect.Value, error) {
	boxed, _, err := shapeOf(t).partCoder().decode(data)
	if err != nil {
		return reflect.Value{}, unreadableError{err}
	}
	return inBox(boxed), nil
}
