package rma

import (
	"bytes"
	"sync"
	"unsafe"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/op"
)

// A stage holds elements on their way between a layout and a kernel. Together its parts
// fit the first-level cache.
type stage struct{ target, operand, packed [stageBytes]byte }

const stageBytes = 8 << 10

var stages = sync.Pool{New: func() any { return new(stage) }}

// update carries out an accumulate or a compare-and-swap with plain loads and stores. The
// caller keeps other updates away.
func update(memory datatype.Buffer, a *Access) {
	if a.Kind.fetches() {
		datatype.Copy(a.Dst, memory)
	}
	switch {
	case a.Kind == CompareAndSwap:
		if bytes.Equal(a.Dst.Bytes()[:memory.Size], unsafe.Slice((*byte)(a.Compare), memory.Size)) {
			datatype.Copy(memory, a.Src)
		}
	case a.Op.Code == op.NoOp:
	case a.Op.Code == op.Replace:
		datatype.Copy(memory, a.Src)
	case memory.Layout == nil && a.Src.Layout == nil && a.Element == nil:
		a.Op.Combine(memory.Base, memory.Base, a.Src.Base, memory.Size/a.Op.Size)
	default:
		combineStaged(memory, a)
	}
}

func combineStaged(memory datatype.Buffer, a *Access) {
	s := stages.Get().(*stage)
	defer stages.Put(s)
	unit, batch := a.packedUnit(), stageBytes/a.Op.Size
	target, operand := datatype.Bytes(s.target[:]), datatype.Bytes(s.operand[:])
	if a.Element != nil {
		// The kernel wants each element with its padding.
		padded, _ := a.Element.Hvector(batch, 1, a.Op.Size) // which is too small to overflow
		target.Layout, operand.Layout = padded, padded
	}
	for at := 0; at < memory.Size; at += batch * unit {
		packed := s.packed[:min(batch*unit, memory.Size-at)]
		if a.Element == nil {
			memory.Pack(s.target[:len(packed)], at)
			a.Src.Pack(s.operand[:len(packed)], at)
			a.Op.Combine(target.Base, target.Base, operand.Base, len(packed)/unit)
			memory.Unpack(at, s.target[:len(packed)])
			continue
		}
		memory.Pack(packed, at)
		target.Unpack(0, packed)
		a.Src.Pack(packed, at)
		operand.Unpack(0, packed)
		a.Op.Combine(target.Base, target.Base, operand.Base, len(packed)/unit)
		target.Pack(packed, 0)
		memory.Unpack(at, packed)
	}
}
