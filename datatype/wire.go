package datatype

import (
	"encoding/binary"

	"github.com/methane/methane/internal/fault"
)

// A layout travels as its tree, in varints. Each piece is its offset, a form, and then:
const (
	runForm    = iota // the size
	vectorForm        // the count, the stride and the item
	tableForm         // the count, the item and the offsets
	listForm          // the count and the parts
)

// maxDepth bounds the recursion that a peer can cause.
const maxDepth = 1 << 12

// Append appends a description of the bytes that l selects, without its bounds.
func (l *Layout) Append(wire []byte) []byte { return l.data.append(wire) }

func (p piece) append(wire []byte) []byte {
	switch s := p.shape; {
	case s == nil:
		return appendInts(wire, p.offset, runForm, p.size)
	case s.isVector():
		return s.item.append(appendInts(wire, p.offset, vectorForm, s.count, s.stride))
	case s.parts == nil:
		return appendInts(s.item.append(appendInts(wire, p.offset, tableForm, s.count)), s.offsets...)
	default:
		wire = appendInts(wire, p.offset, listForm, len(s.parts))
		for _, part := range s.parts {
			wire = part.append(wire)
		}
		return wire
	}
}

func appendInts(wire []byte, values ...int) []byte {
	for _, v := range values {
		wire = binary.AppendVarint(wire, int64(v))
	}
	return wire
}

// Decode reads what [Layout.Append] wrote, and returns the rest. It trusts nothing: the
// result's sizes and true bounds are worked out anew.
func Decode(wire []byte) (_ *Layout, rest []byte, _ error) {
	d := decoder{wire: wire}
	l, err := d.finish(d.piece(maxDepth))
	return l, d.wire, err
}

type decoder struct {
	builder
	wire []byte
}

func (d *decoder) expect(ok bool) bool {
	if !ok && d.err == nil {
		d.err = fault.Type.Errorf("the datatype's description is garbled, or nested too deeply")
	}
	return d.err == nil
}

func (d *decoder) int() int {
	v, n := binary.Varint(d.wire)
	if !d.expect(n > 0) {
		return 0
	}
	d.wire = d.wire[n:]
	return int(v)
}

func (d *decoder) piece(depth int) (l Layout) {
	offset, form, n := d.int(), d.int(), d.int()
	if !d.expect(depth > 0 && n >= 0 && (form == runForm || form == vectorForm || n <= len(d.wire))) {
		return l
	}
	switch form {
	case runForm:
		l = *Basic(n, 1)
	case vectorForm:
		stride := d.int()
		l = d.repeat(d.piece(depth-1), n, stride)
	case tableForm:
		item := d.piece(depth - 1)
		offsets := make([]int, 0, min(n, len(d.wire)))
		for len(offsets) < n && d.err == nil {
			offsets = append(offsets, d.int())
		}
		l = d.scatter(item, offsets, 1)
	case listForm:
		l = d.join(n, func(int) Layout { return d.piece(depth - 1) })
	default:
		d.expect(false)
	}
	return d.shift(l, offset)
}

// Anchored returns the bytes of l moved so that the first packed one is at offset 0, and
// where that byte was. A base address for the result always points into the memory.
func (l *Layout) Anchored() (_ *Layout, first int) {
	data := l.data.at(0)
	return &Layout{data: data, bounds: data.reach(), align: 1}, l.data.offset
}
