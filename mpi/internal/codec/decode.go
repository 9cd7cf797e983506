package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"reflect"
	"time"

	"github.com/methane/methane/internal/mem"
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
	data      []byte // the message, up to the end of the part that is being read
	read      int    // bytes of it
	unclaimed int    // see claim
	types     []*shape
	err       error
	depth     int
	store
}

// fail does nothing if err is nil.
func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// expect reports whether decoding can go on.
func (d *decoder) expect(ok bool) bool {
	if !ok {
		d.fail(errGarbled)
	}
	return d.err == nil
}

// claim comes before an allocation of n values, each of which takes at least so many bytes of the
// message. No byte can be claimed twice, so lengths that are made up cannot get more memory than a
// sound message of the same size, however they are nested.
func (d *decoder) claim(n, each int) bool {
	overflow, total := bits.Mul(uint(n), uint(each))
	if !d.expect(overflow == 0 && total <= uint(d.unclaimed)) {
		return false
	}
	d.unclaimed -= int(total)
	return true
}

func (d *decoder) left() int { return len(d.data) - d.read }

func (d *decoder) take(n int) []byte {
	if !d.expect(uint(n) <= uint(d.left())) {
		return nil
	}
	d.read += n
	return d.data[d.read-n : d.read]
}

func (d *decoder) word() uint64 {
	if word := d.take(wordBytes); word != nil {
		return wire.Uint64(word)
	}
	return 0
}

func (d *decoder) number() int {
	if d.read < len(d.data) && d.data[d.read] < 0x80 { // as nearly all are
		d.read++
		return int(d.data[d.read-1])
	}
	n, length := binary.Uvarint(d.data[d.read:])
	if !d.expect(length > 0) {
		return 0
	}
	d.read += length
	return int(n)
}

func (d *decoder) text() []byte { return d.take(d.number()) }

// whole is value for one that takes up all the data.
func (d *decoder) whole(sh *shape, p mem.Pointer) {
	d.value(sh, p)
	d.expect(d.left() == 0)
}

// value sets the value at p, which is zero.
func (d *decoder) value(sh *shape, p mem.Pointer) { d.marked(d.number(), sh, p) }

// marked is value for one whose marker is known.
func (d *decoder) marked(marker int, sh *shape, p mem.Pointer) {
	for pointers := 0; sh.form == asPointer; pointers++ {
		if marker == nilPointer+pointers || !d.claim(1, sh.element.leastBytes) {
			return
		}
		sh = sh.element
		*mem.At[mem.Pointer](p) = sh.newZero()
		p = firstWord(p)
	}
	switch {
	case !d.expect(marker >= 0), marker == zero:
	case marker != present:
		d.fail(errors.New("a nil pointer was sent"))
	case sh.form == asMemory:
		copy(mem.Bytes(p, sh.size), d.take(sh.size))
	case sh.form == asString:
		text := d.text()
		setString(p, d.place(text, 1, d.left()))
	case d.expect(d.depth <= maxDepth):
		d.depth++
		d.parts(sh, p)
		d.depth--
	}
}

func (d *decoder) parts(sh *shape, p mem.Pointer) {
	switch sh.form {
	case byMethod:
		encoded := d.text()
		if d.err == nil {
			d.err = unreadable(unmarshal(reflect.NewAt(sh.typ, p).Interface(), bytes.Clone(encoded)))
		}
	case asTime:
		d.time(mem.At[time.Time](p))
	case asStruct:
		for i := range sh.fields {
			f := &sh.fields[i]
			d.value(f.shape, mem.Add(p, f.offset))
		}
	case asInheritor:
		for _, f := range sh.fields {
			d.inheritorsField(f, mem.Add(p, f.offset))
		}
	case asArray:
		d.elements(sh.element, p, sh.typ.Len())
	case asSlice:
		d.slice(sh, p)
	case asMap:
		d.entries(sh, p)
	default:
		d.content(sh.at(p))
	}
}

func (d *decoder) elements(element *shape, first mem.Pointer, n int) {
	for i := 0; i < n && d.err == nil; i++ {
		d.value(element, mem.Add(first, i*element.size))
	}
}

func (d *decoder) slice(sh *shape, p mem.Pointer) {
	element := sh.element
	n, layout := d.number(), d.number()
	if layout == oneByOne {
		if d.claim(n, markerBytes+element.leastBytes) {
			d.elements(element, sh.makeSlice(p, n), n)
		}
		return
	}
	d.take(layout - asBlock)
	switch {
	case element.isBlockElement():
		if d.claim(n, element.size) {
			d.block(element, p, n)
		}
	case d.expect(element.target().isBlockElement() && uint(n) <= uint(d.left())): // received as pointers
		first := sh.makeSlice(p, n)
		for i := range n {
			d.marked(present, element, mem.Add(first, i*element.size))
		}
	}
}

// block sets the slice at p to n elements that follow as they lay.
func (d *decoder) block(element *shape, p mem.Pointer, n int) {
	memory := d.take(n * element.size)
	if d.err == nil {
		setElements(p, d.place(memory, element.align, d.left()), n)
	}
}

func (d *decoder) entries(sh *shape, p mem.Pointer) {
	n := d.number()
	if !d.claim(n, 2*markerBytes+sh.key.leastBytes+sh.element.leastBytes) {
		return
	}
	m := reflect.MakeMapWithSize(sh.typ, n)
	sh.at(p).Set(m)
	k, v := sh.key.newVariable(), sh.element.newVariable()
	mayHoldInterface := sh.key.form != asMemory && sh.key.form != asString
	for range n {
		d.value(sh.key, k.address)
		d.value(sh.element, v.address)
		if !d.expect(!mayHoldInterface || k.Comparable()) {
			return
		}
		m.SetMapIndex(k.Value, v.Value)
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
	if d.claim(1, sh.leastBytes) {
		v := sh.newVariable()
		d.value(sh, v.address)
		holder.Set(v.Value)
	}
}
