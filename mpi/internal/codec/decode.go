package codec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"time"
)

var errGarbled = errors.New("the message is garbled")

// An unreadableError says that this program cannot rebuild a part of a sound message, as when only
// the sender has registered its type.
type unreadableError struct{ error }

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	return unreadableError{err}
}

// A decoder reads what an encoder wrote. That comes from another process, so nothing is assumed of
// it. The decoder keeps its first error, and does nothing after that.
type decoder struct {
	data  []byte // what is left
	types []*shape
	err   error
	depth int
}

// fail does nothing if err is nil.
func (d *decoder) fail(err error) { d.err = cmp.Or(d.err, err) }

// expect reports whether decoding can go on.
func (d *decoder) expect(ok bool) bool {
	if !ok {
		d.fail(errGarbled)
	}
	return d.err == nil
}

func (d *decoder) take(n int) (taken []byte) {
	if d.expect(uint(n) <= uint(len(d.data))) {
		taken, d.data = d.data[:n], d.data[n:]
	}
	return taken
}

func (d *decoder) word() uint64 {
	var word [wordBytes]byte
	copy(word[:], d.take(wordBytes))
	return wire.Uint64(word[:])
}

func (d *decoder) number() int {
	n, length := binary.Uvarint(d.data)
	if !d.expect(length > 0) {
		return 0
	}
	d.data = d.data[length:]
	return int(n)
}

// length reads a number of elements, each of which takes at least a byte.
func (d *decoder) length() int {
	if n := d.number(); d.expect(uint(n) <= uint(len(d.data))) {
		return n
	}
	return 0
}

func (d *decoder) text() []byte { return d.take(d.number()) }

// whole is value for one that takes up all the data.
func (d *decoder) whole(sh *shape, v reflect.Value) {
	d.value(sh, v)
	d.expect(len(d.data) == 0)
}

// value sets v, which is zero.
func (d *decoder) value(sh *shape, v reflect.Value) { d.marked(d.number(), sh, v) }

// marked is value for one whose marker is known.
func (d *decoder) marked(marker int, sh *shape, v reflect.Value) {
	if !d.expect(marker >= 0 && d.depth <= maxDepth) {
		return
	}
	for pointers := 0; v.Kind() == reflect.Pointer; pointers++ {
		if marker == nilPointer+pointers {
			return
		}
		sh = sh.element()
		v.Set(reflect.New(sh.typ))
		v = v.Elem()
	}
	if marker == present {
		d.depth++
		d.present(sh, v)
		d.depth--
	} else if marker != zero {
		d.fail(errors.New("a nil pointer was sent"))
	}
}

func (d *decoder) present(sh *shape, v reflect.Value) {
	switch sh.form {
	case asMemory:
		d.fill(memoryOf(v))
	case asString:
		v.SetString(string(d.text()))
	case byMethod:
		encoded := d.text()
		if d.err == nil {
			d.err = unreadable(unmarshal(v.Addr().Interface(), bytes.Clone(encoded)))
		}
	case asTime:
		d.time(v.Addr().Interface().(*time.Time))
	case asStruct:
		for _, f := range sh.fields() {
			d.value(f.shape, f.of(v))
		}
	case asInheritor:
		for _, f := range sh.fields() {
			d.inheritorsField(f, f.of(v))
		}
	case asList:
		d.list(sh.element(), v)
	case asMap:
		d.entries(sh.key(), sh.element(), v)
	default:
		d.content(v)
	}
}

func (d *decoder) fill(memory []byte) { copy(memory, d.take(len(memory))) }

func (d *decoder) list(element *shape, v reflect.Value) {
	switch n := d.length(); {
	case v.Kind() == reflect.Array:
		d.expect(n == v.Len())
	case n == 0:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	default:
		v.Grow(n) // which, unlike MakeSlice, allocates no header
		v.SetLen(n)
	}
	isBlock := d.number() == asBlock
	if isBlock && element.form == asMemory {
		d.fill(elementsMemory(v))
		return
	}
	for i := range v.Len() {
		if isBlock {
			d.marked(present, element, v.Index(i))
		} else {
			d.value(element, v.Index(i))
		}
	}
}

func (d *decoder) entries(key, element *shape, m reflect.Value) {
	n := d.length()
	m.Set(reflect.MakeMapWithSize(m.Type(), n))
	k, v := key.newValue(), element.newValue()
	for range n {
		d.value(key, k)
		d.value(element, v)
		if !d.expect(k.Comparable()) {
			return
		}
		m.SetMapIndex(k, v)
		k.SetZero()
		v.SetZero()
	}
}

// content sets an interface.
func (d *decoder) content(holder reflect.Value) {
	index := d.number() - 1
	if index == -1 {
		sh, err := described(d.text())
		d.fail(err)
		index = len(d.types)
		d.types = append(d.types, sh)
	}
	if !d.expect(uint(index) < uint(len(d.types))) {
		return
	}
	sh := d.types[index]
	if !sh.typ.AssignableTo(holder.Type()) {
		d.fail(fmt.Errorf("%v is not a %v", sh.typ, holder.Type()))
		return
	}
	v := sh.newValue()
	d.value(sh, v)
	holder.Set(v)
}
