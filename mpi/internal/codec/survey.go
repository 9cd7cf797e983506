package codec

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/methane/methane/internal/fault"
)

const (
	// Only a path this long is searched for a cycle, so that most values cost no map.
	suspectDepth = 200
	// Gob recurses, and a goroutine's stack ends at a gigabyte.
	maxDepth = 100_000
)

// A survey walks a value before gob does. It lists a repair for each part that gob would alter,
// and refuses what would overflow gob's stack.
type survey struct {
	repairs []repair
	novel   bool // an interface holds a type that is not primed
	depth   int
	path    map[link]bool
	lenient bool // the walk is within a field that may be left out; see inherit.go
	retry   bool // gob has refused that field, so it goes piecewise as far as that may help
}

var surveys = sync.Pool{New: func() any { return new(survey) }}

func newSurvey() *survey { return surveys.Get().(*survey) }

// release keeps the room for repairs, unless it has grown large.
func (s *survey) release() {
	const keptRepairs = 1 << 14
	clear(s.repairs)
	*s = survey{repairs: s.repairs[:0]}
	if cap(s.repairs) <= keptRepairs {
		surveys.Put(s)
	}
}

type link struct {
	address uintptr
	length  int
	typ     reflect.Type
}

// A place is where a value stands, which decides what gob does with a zero.
type place uint8

const (
	inField    place = iota // it is left out
	inElement               // it is sent; this is also so in a map or an interface
	outsideGob              // gob is not shown the value, so repairs must bring all of it
)

// inner returns the place of a field or an element of a value that stands at p.
func (p place) inner(inGob place) place {
	if p == outsideGob {
		return outsideGob
	}
	return inGob
}

func (s *survey) add(r repair) { s.repairs = append(s.repairs, r) }

// drop removes the repairs that have been added since there were so many.
func (s *survey) drop(since int) { s.repairs = slices.Delete(s.repairs, since, len(s.repairs)) }

// wrap adds a repair whose inner ones are those that have been added since there were so many.
func (s *survey) wrap(since int, r repair) {
	r.inner = len(s.repairs) - since
	s.add(r)
}

// top surveys a whole value, which may be received through a pointer that it was not sent through,
// or the other way round.
func (s *survey) top(sh *shape, v reflect.Value) error {
	if sh.piecewise {
		return s.walk(sh, v, outsideGob)
	}
	if v.Kind() == reflect.Pointer && v.IsNil() {
		s.add(repair{action: leaveNil})
	} else if v.Kind() != reflect.Pointer && isLeftOut(sh, v) {
		s.add(repair{action: allocate})
	}
	return s.walk(sh, v, inField)
}

// isLeftOut reports whether gob may send nothing for a field that is v, or that points to it.
func isLeftOut(sh *shape, v reflect.Value) bool {
	switch kind := v.Kind(); {
	case sh.encodesItself:
		return v.IsZero()
	case kind == reflect.Struct, kind == reflect.Array:
		return false
	case kind == reflect.Slice:
		return v.Len() == 0
	}
	return v.IsZero()
}

func (s *survey) walk(sh *shape, v reflect.Value, at place) error {
	switch {
	case at == outsideGob && !sh.piecewise && (!s.retry || !sh.indirect):
		return s.sendAlone(sh, v)
	case at == outsideGob && v.Kind() != reflect.Pointer:
		s.add(repair{action: allocate})
	case sh.exact:
		return nil
	}
	if sh.encodesItself {
		return s.selfEncoded(sh, v, at)
	}
	s.depth++
	err := s.walkKind(sh, v, at)
	s.depth--
	return err
}

func (s *survey) walkKind(sh *shape, v reflect.Value, at place) error {
	switch v.Kind() {
	case reflect.Struct:
		return s.fields(sh, v, at.inner(inField))
	case reflect.Array:
		return s.elements(sh, v, at.inner(inElement))
	case reflect.Interface:
		return s.content(v)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return s.reference(sh, v, at)
	default:
		s.number(v, at)
		return nil
	}
}

// reference surveys a pointer, a slice or a map, through which a value can lead back to itself.
func (s *survey) reference(sh *shape, v reflect.Value, at place) error {
	if v.IsNil() {
		if v.Kind() == reflect.Map && at == inElement {
			s.add(repair{action: clearMap})
		} else if v.Kind() == reflect.Pointer && at != inField { // gob makes a nil *big.Int there 0
			s.add(repair{action: leaveNil})
		}
		return nil
	}
	if s.depth > suspectDepth {
		here, err := s.enter(v)
		if err != nil {
			return err
		}
		defer delete(s.path, here)
	}
	switch {
	case v.Kind() == reflect.Pointer:
		return s.target(sh, v, at)
	case v.Kind() == reflect.Map && at == outsideGob:
		return s.allEntries(v, at)
	case v.Kind() == reflect.Map:
		return s.entries(sh, v)
	}
	since := len(s.repairs)
	err := s.elements(sh, v, at.inner(inElement))
	if v.Len() == 0 || at == outsideGob {
		s.wrap(since, repair{action: makeSlice, n: v.Len()})
	}
	return err
}

// An endlessError is that of a value with a cycle, or one that is too deep to tell.
type endlessError struct{ error }

func (e endlessError) Unwrap() error { return e.error }

func (s *survey) enter(v reflect.Value) (link, error) {
	here := link{address: v.Pointer(), typ: v.Type()}
	if v.Kind() == reflect.Slice {
		here.length = v.Len()
	}
	if s.depth > maxDepth {
		return here, endlessError{fault.Type.Errorf("cannot encode a %v that is nested over %d deep", v.Type(), maxDepth)}
	}
	if s.path[here] {
		return here, endlessError{fault.Type.Errorf("cannot encode a %v that leads back to itself", v.Type())}
	}
	if s.path == nil {
		s.path = map[link]bool{}
	}
	s.path[here] = true
	return here, nil
}

// follow returns what a chain of pointers leads to, or the nil one that it ends with, and how
// many it has passed.
func follow(sh *shape, v reflect.Value) (_ *shape, _ reflect.Value, pointers int) {
	for v.Kind() == reflect.Pointer && !v.IsNil() {
		sh, v = sh.parts()[0], v.Elem()
		pointers++
	}
	return sh, v, pointers
}

func (s *survey) target(sh *shape, pointer reflect.Value, at place) error {
	sh, v, pointers := follow(sh, pointer)
	if v.Kind() == reflect.Pointer {
		s.add(repair{action: leaveNil, n: pointers})
		return nil
	}
	if at == outsideGob || at == inField && isLeftOut(sh, v) {
		s.add(repair{action: allocate})
	}
	return s.walk(sh, v, at)
}

// fields surveys those of a struct, which stand at the given place.
func (s *survey) fields(sh *shape, v reflect.Value, at place) error {
	for i, part := range sh.parts() {
		if part.exact && at != outsideGob {
			continue
		}
		field, since := v.Field(i), len(s.repairs)
		if !field.CanInterface() { // it is blank
			continue
		}
		if err := s.walk(part, field, at); err != nil {
			return err
		}
		if len(s.repairs) > since {
			s.wrap(since, repair{action: enterPart, n: i})
		}
	}
	return nil
}

// elements surveys those of a slice or an array, which stand at the given place.
func (s *survey) elements(sh *shape, v reflect.Value, at place) error {
	element := sh.parts()[0]
	if element.exact || !element.encodesItself && areIntactNumbers(element.typ.Kind(), v) {
		return nil
	}
	for i := range v.Len() {
		since := len(s.repairs)
		if err := s.walk(element, v.Index(i), at); err != nil {
			return err
		}
		if len(s.repairs) > since {
			s.wrap(since, repair{action: enterPart, n: i})
		}
	}
	return nil
}

// areIntactNumbers spares a long run of floating-point numbers the walk.
func areIntactNumbers(kind reflect.Kind, v reflect.Value) bool {
	if isSingle(kind) {
		return v.Kind() == reflect.Slice && !hasSignalingNaN(flatBytes(v))
	}
	return kind == reflect.Float64 || kind == reflect.Complex128
}

func isSingle(kind reflect.Kind) bool { return kind == reflect.Float32 || kind == reflect.Complex64 }

// hasSignalingNaN looks at the memory of float32s. Gob makes float64s of them, which quiets such a NaN.
func hasSignalingNaN(memory []byte) bool {
	const sign, infinity, firstQuiet = 1 << 31, 0x7f800000, 0x7fc00000
	for ; len(memory) >= 4; memory = memory[4:] {
		if magnitude := wire.Uint32(memory) &^ sign; infinity < magnitude && magnitude < firstQuiet {
			return true
		}
	}
	return false
}

func (s *survey) number(v reflect.Value, at place) {
	var re, im float64
	if v.CanFloat() {
		re = v.Float()
	} else {
		re, im = real(v.Complex()), imag(v.Complex())
	}
	losesSign := at == inField && re == 0 && im == 0 && (math.Signbit(re) || math.Signbit(im))
	if losesSign || isSingle(v.Kind()) && (math.IsNaN(re) || math.IsNaN(im)) && hasSignalingNaN(memoryOf(v)) {
		s.add(repair{action: setBits, data: bytes.Clone(memoryOf(v))})
	}
}

// entries surveys a map. The receiver finds an entry to repair by its key, so that is sent again.
// If keys may not arrive equal, all the entries are.
func (s *survey) entries(sh *shape, v reflect.Value) error {
	keyShape, valueShape := sh.parts()[0], sh.parts()[1]
	if keyShape.exact && valueShape.exact || v.Len() == 0 {
		return nil
	}
	if !keyShape.exact {
		return s.allEntries(v, inField)
	}
	value, since := reflect.New(valueShape.typ).Elem(), len(s.repairs)
	var keys reflect.Value
	for entry := v.MapRange(); entry.Next(); {
		value.SetIterValue(entry)
		before := len(s.repairs)
		if err := s.walk(valueShape, value, inElement); err != nil {
			return err
		}
		if len(s.repairs) == before {
			continue
		}
		if !keys.IsValid() {
			keys = reflect.Zero(reflect.SliceOf(keyShape.typ))
		}
		s.wrap(before, repair{action: enterPart, n: keys.Len()})
		keys = reflect.Append(keys, entry.Key())
	}
	if !keys.IsValid() {
		return nil
	}
	return s.send(since, enterEntries, keys)
}

// allEntries sends a map's entries as a list, unless gob carries them intact.
func (s *survey) allEntries(v reflect.Value, at place) error {
	list, since := reflect.MakeSlice(entryList(v.Type()), v.Len(), v.Len()), len(s.repairs)
	for i, entry := 0, v.MapRange(); entry.Next(); i++ {
		list.Index(i).Field(0).Index(0).SetIterKey(entry)
		list.Index(i).Field(1).Index(0).SetIterValue(entry)
	}
	err := s.walk(shapeOf(list.Type()), list, at)
	if err != nil || len(s.repairs) == since {
		return err
	}
	if at != outsideGob {
		err = s.send(since, replace, list)
	}
	s.wrap(since, repair{action: refillMap})
	return err
}

// entryList returns the type of a slice of a map's entries. Key and value are each in an array of
// one, where gob treats them as it does in the map.
func entryList(t reflect.Type) reflect.Type {
	fields := []reflect.StructField{{Name: "K", Type: reflect.ArrayOf(1, t.Key())}, {Name: "V", Type: reflect.ArrayOf(1, t.Elem())}}
	return reflect.SliceOf(reflect.StructOf(fields))
}

// send is wrap for a repair that brings a value, which has been surveyed.
func (s *survey) send(since int, a action, v reflect.Value) error {
	data, err := encodePart(v, s.novel)
	s.wrap(since, repair{action: a, data: data, signature: shapeOf(v.Type()).signature})
	return err
}

// sendAlone sends a part in a gob section of its own, to a receiver that has a zero in its place.
func (s *survey) sendAlone(sh *shape, v reflect.Value) error {
	since := len(s.repairs)
	if err := s.walk(sh, v, inField); err != nil || hasOnlyZeroBits(v) {
		return err
	}
	return s.send(since, replace, v)
}

// content surveys what an interface holds. Gob knows that by its name alone, and gives it as
// many pointers as it was registered with.
func (s *survey) content(holder reflect.Value) error {
	if holder.IsNil() {
		return nil
	}
	v, since := holder.Elem(), len(s.repairs)
	sh := shapeOf(v.Type())
	if sh.err != nil {
		return sh.err
	}
	if err := s.walk(sh, v, inElement); err != nil || sh.primed && len(s.repairs) == since {
		return err
	}
	s.novel = s.novel || !sh.primed
	_, _, pointers := follow(sh, v)
	s.wrap(since, repair{action: enterContent, n: pointers, signature: sh.signature})
	return nil
}

// hasOnlyZeroBits is IsZero, except for -0.
func hasOnlyZeroBits(v reflect.Value) bool {
	return v.IsZero() && !slices.ContainsFunc(memoryOf(v), func(b byte) bool { return b != 0 })
}

// selfEncoded surveys a value that encodes itself. What its own method leaves out is not missed.
func (s *survey) selfEncoded(sh *shape, v reflect.Value, at place) error {
	switch {
	case sh.inherits:
		return s.inheritorsFields(sh, addressable(v), !sh.piecewise)
	case sh.typ == timeType:
		t, _ := reflect.TypeAssert[time.Time](v)
		if r, needed := zoneRepair(t); needed {
			s.add(r)
		}
	case at == inField && v.IsZero() && !hasOnlyZeroBits(v):
		// It may hold a -0, and gob does not call the method for what it takes for zero.
		one := reflect.MakeSlice(reflect.SliceOf(sh.typ), 1, 1)
		one.Index(0).Set(v)
		return s.send(len(s.repairs), replaceSelfEncoded, one)
	}
	return nil
}
