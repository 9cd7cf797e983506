package ctype

import (
	"iter"
	"maps"
	"math"
	"runtime"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// The runtime reduces packed bytes. The pointers in this file are to those, which it
// vouches for, or to scratch memory of the size that was asked for.

// Reduction returns a predefined operation on the packed elements of t, or nil if MPI has none.
func (t *Type) Reduction(code op.Code) *op.Op {
	kernel, padding := t.Kernel(code)
	if kernel == nil || padding == nil {
		return kernel
	}
	return t.Basic.Operation(code, true, func(in, inout abi.Address, n int) {
		kernel.Combine(inout.Pointer(), in.Pointer(), inout.Pointer(), n)
	})
}

// Kernel is like Reduction, and always returns the same operation. If that works on
// elements with padding in them, it also returns the layout of one.
func (t *Type) Kernel(code op.Code) (_ *op.Op, padding *datatype.Layout) {
	basic := t.Basic
	switch {
	case basic == nil:
		return nil, nil
	case (code == op.Replace || code == op.NoOp) && (basic.scalar == nil || basic.scalar.kind == noKind):
		return &basic.movers[code-op.Replace], basic.Layout
	case basic.inC != nil:
		return basic.inC[code], nil
	case basic.scalar != nil:
		return op.Predefined(code, basic.scalar.kind), nil
	case !basic.dense:
		padding = basic.Layout
	}
	return op.Paired(code, basic.parts[0].Type.scalar.kind, basic.parts[1].Type.scalar.kind), padding
}

// ScalarKernel is a quick Kernel for the scalars that package op knows. It is nil for any other type.
func (t *Type) ScalarKernel(code op.Code) *op.Op {
	if t.scalar == nil {
		return nil
	}
	return op.Predefined(code, t.scalar.kind)
}

// beBasic marks t as predefined.
func (t *Type) beBasic() {
	t.Basic, t.movers = t, new([2]op.Op)
	for i, code := range []op.Code{op.Replace, op.NoOp} {
		t.movers[i] = op.Op{Name: code.String(), Code: code, Kind: datatype.Composite, Size: t.Layout.Extent()}
	}
}

// KernelsInC returns the operations of a long double type, which package op does not have.
func (t *Type) KernelsInC() iter.Seq[*op.Op] { return maps.Values(t.inC) }

func (t *Type) reduceInC(kernels map[op.Code]abi.LongDoubleKernel) {
	t.inC = map[op.Code]*op.Op{}
	for code, kernel := range kernels {
		t.inC[code] = t.Operation(code, true, func(in, inout abi.Address, n int) {
			abi.C.ReduceLongDouble(kernel, in, inout, n)
		})
	}
}

// A Function sets inout[i] = in[i] ∘ inout[i] for n elements, laid out as their type says.
type Function func(in, inout abi.Address, n int)

// Operation returns the reduction that f computes. n always fits a C int.
func (t *Type) Operation(code op.Code, commutes bool, f Function) *op.Op {
	combine := func(dst, a, b mem.Pointer, n int) {
		direct := t.dense && dst != a
		step := max(scratchBytes/max(t.size, t.Layout.Extent(), -t.Layout.Extent(), 1), 1)
		if direct {
			step = math.MaxInt32
		}
		for done := 0; done < n && t.size > 0; done += step {
			count := min(step, n-done)
			part := func(p mem.Pointer) []byte { return mem.Bytes(p, n*t.size)[done*t.size:][:count*t.size] }
			if direct {
				copy(part(dst), part(b))
				f(addressOf(part(a)), addressOf(part(dst)), count)
			} else {
				t.stage(f, part(dst), part(a), part(b), count)
			}
		}
		runtime.KeepAlive(dst)
		runtime.KeepAlive(a)
	}
	return &op.Op{
		Name:     code.String(),
		Code:     code,
		Kind:     datatype.Composite,
		Size:     max(t.size, 1),
		Commutes: commutes,
		Combine:  combine,
	}
}

const scratchBytes = 32 << 10

func addressOf(b []byte) abi.Address { return abi.Address(mem.AddressOf(b)) }

// stage lays both operands out in scratch memory. That is C's, since the base of a
// layout may lie outside the memory that it selects.
func (t *Type) stage(f Function, dst, a, b []byte, count int) {
	const alignment = 64
	all, _ := t.Layout.Contiguous(count) // no more than the caller's buffer had
	low, high := all.TrueBounds()
	if lb, ub := all.Bounds(); ub > high && ub-lb <= 2*(high-low)+alignment {
		high = ub // f may copy whole structs, with their padding
	}
	low &^= alignment - 1
	room := (high - low + alignment - 1) &^ (alignment - 1)
	scratch := abi.C.Alloc(2*room, alignment)
	if scratch == 0 {
		panic(abi.ErrNoMem.Errorf("a reduction needs %d bytes to lay out its operands", 2*room))
	}
	defer abi.C.Free(scratch)
	in := scratch - abi.Address(low)
	inout := in + abi.Address(room)
	all.Unpack(in.Pointer(), 0, a)
	all.Unpack(inout.Pointer(), 0, b)
	f(in, inout, count)
	all.Pack(dst, inout.Pointer(), 0)
}
