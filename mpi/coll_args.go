package mpi

import (
	"cmp"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// The blocking, nonblocking and persistent forms of a collective describe it in the same way. The
// root is 0 where there is none. The functions that make a description are small enough to be
// inlined, so that it stays on their caller's stack.

func buffers[T any](kind coll.Kind, dst, src []T, root int) *coll.Args {
	return withBuffers(&coll.Args{Kind: kind, Root: root}, dst, src)
}

func reduction[T any](kind coll.Kind, dst, src []T, op Op[T], root int) *coll.Args {
	return withOp(&coll.Args{Kind: kind, Root: root}, dst, src, op)
}

// views describes a w form.
func views(kind coll.Kind, dst, src []View) *coll.Args {
	return withViews(&coll.Args{Kind: kind, Typed: true}, dst, src)
}

func withBuffers[T any](a *coll.Args, dst, src []T) *coll.Args {
	setBuffers(a, datatype.Of[T](), mem.Base(dst), mem.Base(src), len(dst), len(src))
	return a
}

// setBuffers is not generic, so that it is inlined.
func setBuffers(a *coll.Args, e *datatype.Element, dst, src mem.Pointer, dsts, srcs int) {
	a.Dst = e.Buffer(dst, dsts)
	a.Src = e.Buffer(src, srcs)
	a.Err = e.Err
}

func withOp[T any](a *coll.Args, dst, src []T, op Op[T]) *coll.Args {
	setBuffers(a, datatype.Of[T](), mem.Base(dst), mem.Base(src), len(dst), len(src))
	if a.Err != nil {
		return a
	}
	if op != nil {
		a.Op = op().on(a.Src.Signature.Kind())
	}
	if a.Op == nil {
		a.Err = errNoOp
	}
	return a
}

func withViews(a *coll.Args, dst, src []View) *coll.Args {
	a.MakeLists(len(dst), len(src))
	for i, v := range dst {
		a.Err = cmp.Or(a.Err, v.unwritable())
		a.Dsts[i] = v.buf
	}
	for i, v := range src {
		a.Err = cmp.Or(a.Err, v.err)
		a.Srcs[i] = v.buf
	}
	return a
}

// withParts has a v form learn its counts, and put its result in dst.
func withParts[T any](a *coll.Args, dst *Parts[T]) *coll.Args {
	a.Room = (*partsRoom[T])(dst)
	return a
}

// withBlocks adds the sides of a v form that are lists.
func withBlocks[T any](a *coll.Args, dsts, srcs [][]T) *coll.Args {
	if len(dsts)+len(srcs) > 0 {
		a.MakeLists(len(dsts), len(srcs))
		setBlocks(a.Dsts, dsts, a.Src.Signature)
		setBlocks(a.Srcs, srcs, a.Src.Signature)
	}
	return a
}

func setBlocks[T any](list []datatype.Buffer, blocks [][]T, element datatype.Signature) {
	for i, block := range blocks {
		list[i] = datatype.Buffer{Base: mem.Base(block), Size: len(block) * mem.SizeOf[T](), Signature: element}
	}
}
