package access

import (
	"bytes"
	"sync"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// This file applies a checked access to the target's memory, with plain loads and stores. The
// backend that calls it decides how updates are kept apart.

// Copy carries out a put or a get.
func (a *Access) Copy(memory datatype.Buffer) {
	dst, src := memory, a.Src
	if a.Kind == Get {
		dst, src = a.Dst, memory
	}
	datatype.Copy(dst, src)
}

// Update carries out an accumulate or a compare-and-swap. The memory corresponds to the origin's
// packed bytes from the offset from on, which must be 0 unless the memory is contiguous.
func (a *Access) Update(memory datatype.Buffer, from int) {
	if a.Kind == GetAccumulate && a.IsContiguous() && memory.Layout == nil && a.Element == nil && a.Op.Code < op.Replace {
		result, src := mem.Add(a.Dst.Base, from), mem.Add(a.Src.Base, from)
		FetchAndCombine(a.Op, result, memory.Base, src, memory.Size/a.Op.Size)
		return
	}
	if a.Kind.Fetches() && from == 0 {
		datatype.Copy(a.Dst, memory)
	} else if a.Kind.Fetches() {
		a.Dst.Unpack(from, memory.Bytes())
	}
	switch {
	case a.Kind == CompareAndSwap:
		if bytes.Equal(memory.Bytes(), mem.Bytes(a.Compare, memory.Size)) {
			datatype.Copy(memory, a.Src)
		}
	case a.Op.Code == op.NoOp:
	case a.Op.Code == op.Replace && from == 0:
		datatype.Copy(memory, a.Src)
	case a.Op.Code == op.Replace:
		a.Src.Pack(memory.Bytes(), from)
	case memory.Layout == nil && a.Src.Layout == nil && a.Element == nil:
		a.Op.Combine(memory.Base, memory.Base, mem.Add(a.Src.Base, from), memory.Size/a.Op.Size)
	default:
		a.combineStaged(memory, from)
	}
}

// FetchAndCombine copies count elements of an array to result, and sets each to element ∘ src. It goes
// in steps, so that the kernel finds the array in the first-level cache.
func FetchAndCombine(o *op.Op, result, array, src mem.Pointer, count int) {
	const step = 2 << 10 // elements
	for done := 0; done < count; done += step {
		n, at := min(step, count-done), done*o.Size
		part := mem.Add(array, at)
		copy(mem.Bytes(mem.Add(result, at), n*o.Size), mem.Bytes(part, n*o.Size))
		o.Combine(part, part, mem.Add(src, at), n)
	}
}

// A stage holds elements on their way between a layout and a kernel. Together its arrays fit the
// first-level cache.
type stage struct{ target, operand, packed [stageBytes]byte }

const stageBytes = 8 << 10

var stages = sync.Pool{New: func() any { return new(stage) }}

// combineStaged is for buffers that have gaps, since a kernel takes only plain arrays.
func (a *Access) combineStaged(memory datatype.Buffer, from int) {
	s := stages.Get().(*stage)
	defer stages.Put(s)
	unit, batch := a.PackedUnit(), stageBytes/a.Op.Size
	target, operand := datatype.Bytes(s.target[:]), datatype.Bytes(s.operand[:])
	if a.Element != nil {
		// The kernel wants each element with its padding.
		padded, _ := a.Element.Hvector(batch, 1, a.Op.Size) // which is too small to overflow
		target.Layout, operand.Layout = padded, padded
	}
	for at := 0; at < memory.Size; at += batch * unit {
		size := min(batch*unit, memory.Size-at)
		s.fill(target, memory, at, size)
		s.fill(operand, a.Src, from+at, size)
		a.Op.Combine(target.Base, target.Base, operand.Base, size/unit)
		result := s.target[:size]
		if a.Element != nil {
			result = s.packed[:size]
			target.Pack(result, 0)
		}
		memory.Unpack(at, result)
	}
}

// fill copies size packed bytes of src, from an offset on, into one of the stage's arrays.
func (s *stage) fill(array, src datatype.Buffer, offset, size int) {
	if array.Layout == nil {
		src.Pack(array.Bytes()[:size], offset)
		return
	}
	src.Pack(s.packed[:size], offset)
	array.Unpack(0, s.packed[:size])
}
