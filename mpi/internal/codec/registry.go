package codec

import (
	"bytes"
	"encoding/gob"
	"reflect"
	"sync"
)

// Only gob knows the names under which types are registered, and it tells nobody. But it can
// decode an interface. So the description of a type is a sample of it, in gob.

func init() {
	gob.Register([]any{})
	gob.Register(map[string]any{})
}

type sample struct {
	Value any
	// Gob gives Value as many pointers as its type was registered with, and would read it into any
	// struct that has one field in common with it.
	Pointers  int
	Signature uint64
	Blank     bool // Value is a zero, so the same description will come again
}

// describeBlank returns the description of the type, with its length in front. That is nil if a zero
// does not get through gob, as an array of nil pointers does not.
func (sh *shape) describeBlank() []byte {
	if known := sh.description.Load(); known != nil {
		return *known
	}
	target, pointers := followPointers(sh.typ)
	s := sample{reflect.New(target).Interface(), pointers, sh.signature, true}
	description, err := s.encode()
	if err != nil || new(sample).decode(description) != nil {
		return nil
	}
	kept := appendText(nil, description)
	sh.description.Store(&kept)
	return kept
}

// describe is describeBlank with v as the sample.
func (sh *shape) describe(v reflect.Value) ([]byte, error) {
	_, pointers := followPointers(sh.typ)
	s := sample{v.Interface(), pointers, sh.signature, false}
	description, err := s.encode()
	return appendText(nil, description), err
}

func (s *sample) encode() (_ []byte, err error) {
	defer catchPanic(&err)
	var out bytes.Buffer
	err = gob.NewEncoder(&out).Encode(s)
	return out.Bytes(), err
}

func (s *sample) decode(description []byte) (err error) {
	defer catchPanic(&err)
	return gob.NewDecoder(bytes.NewReader(description)).Decode(s)
}

var descriptions sync.Map // from the description of a blank sample to its *shape

// described returns the type that this program has registered for a description.
func described(description []byte) (*shape, error) {
	if sh, known := descriptions.Load(string(description)); known {
		return sh.(*shape), nil
	}
	var s sample
	if err := s.decode(description); err != nil {
		return nil, unreadableError{err}
	}
	if s.Value == nil || s.Pointers > maxPointers {
		return nil, errGarbled
	}
	t := reflect.TypeOf(s.Value)
	if target, pointers := followPointers(t); pointers != s.Pointers {
		t = target
		for range s.Pointers {
			t = reflect.PointerTo(t)
		}
	}
	sh := shapeOf(t)
	err := sh.compare(s.Signature)
	if err == nil && s.Blank {
		descriptions.Store(string(description), sh)
	}
	return sh, err
}
