package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
)

// A repair puts right what gob has made of a value. A list of them is a tree in postorder: each
// comes after its inner ones, which apply to the part that it leads to.
type repair struct {
	action    action
	inner     int // how many repairs before this one are in its subtree
	n         int
	signature uint64
	data      []byte
}

// An action applies to a value, or to what the value's pointers lead to, which it allocates.
type action uint8

const (
	enterPart          action = iota // go to field or element n
	enterEntries                     // go to a slice of a map's values; data has their keys
	enterContent                     // go into an interface, which is to hold n pointers to a type with signature
	allocate                         // only that: gob leaves a pointer to a zero nil
	leaveNil                         // allocate just n pointers
	makeSlice                        // of n elements; gob makes an empty one nil
	clearMap                         // gob makes a nil map empty
	setBits                          // data is the memory of a number
	setZone                          // see zone.go
	replace                          // data has the value, whose type has signature
	replaceSelfEncoded               // data has a slice of just the value
	refillMap                        // go to a new list of entries, which then replace the map's
)

// appendRepairs writes their number, and then each as five varints and its data. A value may need
// several for each of its elements, which gob would make the larger part of the work.
func appendRepairs(data []byte, repairs []repair) []byte {
	data = binary.AppendUvarint(data, uint64(len(repairs)))
	for _, r := range repairs {
		for _, n := range [...]uint64{uint64(r.action), uint64(r.inner), uint64(r.n), r.signature, uint64(len(r.data))} {
			data = binary.AppendUvarint(data, n)
		}
		data = append(data, r.data...)
	}
	return data
}

// decodeRepairs returns repairs that refer to data.
func decodeRepairs(data []byte) ([]repair, error) {
	broken := false
	next := func() uint64 {
		n, length := binary.Uvarint(data)
		broken = broken || length <= 0
		data = data[max(length, 0):]
		return n
	}
	count := next()
	if broken || count > uint64(len(data)) {
		return nil, errBroken
	}
	repairs := make([]repair, count)
	for i := range repairs {
		repairs[i] = repair{action: action(next()), inner: int(next()), n: int(next()), signature: next()}
		length := next()
		if broken || length > uint64(len(data)) {
			return nil, errBroken
		}
		repairs[i].data, data = data[:length], data[length:]
	}
	return repairs, nil
}

// mend carries out repairs on v, which is addressable. They come from another process, so
// nothing is assumed of them.
func mend(v reflect.Value, repairs []repair) error {
	for last := len(repairs) - 1; last >= 0; {
		r := &repairs[last]
		if r.inner < 0 || r.inner > last {
			return errBroken
		}
		if err := r.apply(v, repairs[last-r.inner:last]); err != nil {
			return err
		}
		last -= r.inner + 1
	}
	return nil
}

func (r *repair) apply(v reflect.Value, inner []repair) error {
	if v.Kind() != reflect.Struct && shapeOf(v.Type()).err != nil {
		return errBroken
	}
	switch r.action {
	case leaveNil:
		return allocateOnly(v, r.n)
	case replace:
		if err := r.checkSignature(v.Type()); err != nil {
			return err
		}
		sent, err := decodePart(r.data, v.Type())
		if err != nil {
			return err
		}
		v.Set(sent)
		return mend(v, inner)
	}
	for v.Kind() == reflect.Pointer {
		v = allocated(v)
	}
	switch a, kind := r.action, v.Kind(); {
	case a == allocate:
	case a == enterPart && kind == reflect.Struct && uint(r.n) < uint(v.NumField()):
		return mendField(v, r.n, inner)
	case a == enterPart && (kind == reflect.Slice || kind == reflect.Array) && uint(r.n) < uint(v.Len()):
		return mend(v.Index(r.n), inner)
	case a == enterEntries && kind == reflect.Map && shapeOf(v.Type().Key()).exact:
		return mendEntries(v, r.data, inner)
	case a == enterContent && kind == reflect.Interface && !v.IsNil():
		return r.mendContent(v, inner)
	case a == makeSlice && kind == reflect.Slice && uint(r.n) <= uint(len(inner)): // each element has a repair
		v.Set(reflect.MakeSlice(v.Type(), r.n, r.n))
		return mend(v, inner)
	case a == clearMap && kind == reflect.Map:
		v.SetZero()
	case a == setBits && (v.CanFloat() || v.CanComplex()) && len(r.data) == int(v.Type().Size()):
		copy(memoryOf(v), r.data)
	case a == setZone && v.Type() == timeType:
		r.mendZone(v)
	case a == replaceSelfEncoded:
		return replaceByOnly(v, r.data)
	case a == refillMap && kind == reflect.Map:
		return refill(v, inner)
	default:
		return errBroken
	}
	return nil
}

// allocated returns the target of a pointer, and makes one if there is none.
func allocated(pointer reflect.Value) reflect.Value {
	if pointer.IsNil() {
		pointer.Set(reflect.New(pointer.Type().Elem()))
	}
	return pointer.Elem()
}

func allocateOnly(v reflect.Value, pointers int) error {
	for ; pointers > 0 && v.Kind() == reflect.Pointer; pointers-- {
		v = allocated(v)
	}
	if v.Kind() != reflect.Pointer {
		return errors.New("a nil pointer was sent")
	}
	v.SetZero()
	return nil
}

func replaceByOnly(v reflect.Value, data []byte) error {
	one, err := decodePart(data, reflect.SliceOf(v.Type()))
	if err != nil {
		return err
	}
	if one.Len() != 1 {
		return errBroken
	}
	v.Set(one.Index(0))
	return nil
}

func mendEntries(m reflect.Value, data []byte, inner []repair) error {
	keys, err := decodePart(data, reflect.SliceOf(m.Type().Key()))
	if err != nil {
		return err
	}
	values := reflect.MakeSlice(reflect.SliceOf(m.Type().Elem()), keys.Len(), keys.Len())
	for i := range keys.Len() {
		value := m.MapIndex(keys.Index(i))
		if !value.IsValid() {
			return errBroken
		}
		values.Index(i).Set(value)
	}
	if err := mend(values, inner); err != nil {
		return err
	}
	for i := range keys.Len() {
		m.SetMapIndex(keys.Index(i), values.Index(i))
	}
	return nil
}

func refill(m reflect.Value, inner []repair) error {
	list := reflect.New(entryList(m.Type())).Elem()
	if err := mend(list, inner); err != nil {
		return err
	}
	m.Set(reflect.MakeMapWithSize(m.Type(), list.Len()))
	for i := range list.Len() {
		key, value := list.Index(i).Field(0).Index(0), list.Index(i).Field(1).Index(0)
		if !key.Comparable() {
			return errBroken
		}
		m.SetMapIndex(key, value)
	}
	return nil
}

func (r *repair) checkSignature(t reflect.Type) error {
	if shapeOf(t).signature != r.signature {
		return fmt.Errorf("the sender's %v has other fields or kinds", t)
	}
	return nil
}

func (r *repair) mendContent(holder reflect.Value, inner []repair) error {
	sh := shapeOf(holder.Elem().Type())
	if err := r.checkSignature(sh.typ); err != nil {
		return err
	}
	_, v, pointers := follow(sh, holder.Elem())
	switch {
	case uint(r.n) > suspectDepth:
		return errBroken
	case pointers != r.n:
		for range r.n {
			v = addressable(v).Addr()
		}
	case len(inner) == 0:
		return nil
	default:
		v = holder.Elem()
	}
	v = addressable(v)
	if !v.Type().AssignableTo(holder.Type()) {
		return fmt.Errorf("%v is not a %v", v.Type(), holder.Type())
	}
	if err := mend(v, inner); err != nil {
		return err
	}
	holder.Set(v)
	return nil
}
