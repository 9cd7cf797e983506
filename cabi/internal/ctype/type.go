// Package ctype adds to a [datatype.Layout] what only C's datatypes have: the sequence of
// basic types within it. That decides how it is reduced, counted and written in external32.
package ctype

import (
	"iter"
	"math"
	"math/bits"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/op"
)

// A Type is an immutable MPI datatype.
type Type struct {
	Layout *datatype.Layout
	// Basic is the predefined type of which this one is made, or nil if there are several.
	Basic *Type

	size      int
	dense     bool // copies lie in memory as they are packed
	signature datatype.Signature
	elements  int
	external  int       // bytes in external32
	movers    *[2]op.Op // Replace and NoOp, which only a window applies, and without a kernel
	inC       map[op.Code]*op.Op

	scalar *scalar // either this
	parts  []Part  // or these
}

// A Part is a run of one type within another.
type Part struct {
	Count int
	Type  *Type
}

// Derive returns the type that has the given parts, laid out by layout.
func Derive(layout *datatype.Layout, parts ...Part) *Type {
	t := &Type{Layout: layout, size: layout.Size()}
	offset, run := layout.Run()
	t.dense = run && offset == 0 && layout.Extent() == t.size
	if len(parts) > 0 {
		t.Basic = parts[0].Type.Basic
	}
	for _, p := range parts {
		if p.Count == 0 || p.Type.size == 0 {
			continue
		}
		if len(t.parts) == 0 {
			t.Basic = p.Type.Basic
		} else if t.Basic != p.Type.Basic {
			t.Basic = nil
		}
		t.parts = append(t.parts, p)
		t.elements += p.Count * p.Type.elements
		t.external += p.Count * p.Type.external
	}
	return t
}

// Size returns the packed bytes of one copy.
func (t *Type) Size() int { return t.size }

// Signature returns what a Go rank checks a message of this type against.
func (t *Type) Signature() datatype.Signature { return t.signature }

// Bytes returns the packed size of count copies.
func (t *Type) Bytes(count int) (int, error) { return Times(count, t.size) }

// Times returns the bytes in count elements of a size, unless that is negative or too large.
func Times(count, size int) (int, error) {
	over, product := bits.Mul64(uint64(count), uint64(size))
	if count >= 0 && over == 0 && product <= math.MaxInt {
		return int(product), nil
	}
	return 0, badCount(count, size)
}

func badCount(count, size int) error {
	return abi.ErrCount.Errorf("%d elements of %d bytes", count, size)
}

// Buffer returns count copies at base, which may be MPI_BOTTOM.
func (t *Type) Buffer(base abi.Address, count int) (datatype.Buffer, error) {
	size, err := Times(count, t.size)
	switch {
	case size == 0:
		return datatype.Buffer{}, err
	case base.Special():
		if lowest, _ := t.Layout.TrueBounds(); base != abi.Bottom || abi.Address(lowest).Special() {
			return datatype.Buffer{}, abi.ErrBuffer.Errorf("%d bytes at address %d", size, base)
		}
	case t.dense:
		return datatype.Buffer{Base: base.Pointer(), Size: size}, nil
	}
	return t.Layout.Buffer(base.Pointer(), count, datatype.Any)
}

// Elements returns how many basic elements the packed bytes hold, or abi.Undefined if
// they end within one.
func (t *Type) Elements(bytes int) int {
	if t.size == 0 {
		return 0
	}
	n, rest := bytes/t.size*t.elements, bytes%t.size
	for _, p := range t.parts {
		within := min(rest, p.Count*p.Type.size)
		more := p.Type.Elements(within)
		if more == abi.Undefined {
			return more
		}
		n, rest = n+more, rest-within
	}
	if rest > 0 {
		return abi.Undefined
	}
	return n
}

// BytesOf is the inverse of Elements.
func (t *Type) BytesOf(elements int) int {
	if t.elements == 0 {
		return 0
	}
	bytes, rest := elements/t.elements*t.size, elements%t.elements
	for _, p := range t.parts {
		within := min(rest, p.Count*p.Type.elements)
		bytes, rest = bytes+p.Type.BytesOf(within), rest-within
	}
	return bytes
}

// scalars yields the runs of scalars in count copies, in packed order.
func (t *Type) scalars(count int) iter.Seq2[*scalar, int] {
	return func(yield func(*scalar, int) bool) { t.walk(count, yield) }
}

func (t *Type) walk(count int, yield func(*scalar, int) bool) bool {
	if t.Basic != nil && t.Basic.scalar != nil {
		return yield(t.Basic.scalar, count*t.elements)
	}
	for range count {
		for _, p := range t.parts {
			if !p.Type.walk(p.Count, yield) {
				return false
			}
		}
	}
	return true
}
