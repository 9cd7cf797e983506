package mpi

import (
	"cmp"
	"slices"
	"sync"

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
	list := make([]datatype.Buffer, 0, len(dst)+len(src))
	for _, v := range dst {
		a.Err = cmp.Or(a.Err, v.unwritable())
		list = append(list, v.buf)
	}
	for _, v := range src {
		a.Err = cmp.Or(a.Err, v.err)
		list = append(list, v.buf)
	}
	a.Dsts, a.Srcs = list[:len(dst)], list[len(dst):]
	return a
}

// withParts has a v form learn its counts, and put its result in dst.
func withParts[T any](a *coll.Args, dst *Parts[T]) *coll.Args {
	a.Room = (*partsRoom[T])(dst)
	return a
}

// withBlocks adds the sides of a v form that are lists. Both lie in one array, which is that of
// a.Dsts if it has room.
func withBlocks[T any](a *coll.Args, dsts, srcs [][]T) *coll.Args {
	list := slices.Grow(a.Dsts[:0], len(dsts)+len(srcs))
	for _, side := range [...][][]T{dsts, srcs} {
		for _, block := range side {
			b := elements(block)
			b.Signature = a.Src.Signature
			list = append(list, b)
		}
	}
	a.Dsts, a.Srcs = list[:len(dsts)], list[len(dsts):]
	return a
}

// A spareList saves a v form the allocation of its lists.
type spareList []datatype.Buffer

var spareLists = sync.Pool{New: func() any { return new(spareList) }}

// withSpareList is withBlocks with an array that must be given back.
func withSpareList[T any](a *coll.Args, dsts, srcs [][]T) *spareList {
	if dsts == nil && srcs == nil {
		return nil
	}
	spare := spareLists.Get().(*spareList)
	a.Dsts = *spare
	*spare = withBlocks(a, dsts, srcs).Dsts[:len(dsts)+len(srcs)]
	return spare
}

func (l *spareList) giveBack() {
	if l != nil {
		clear(*l)
		spareLists.Put(l)
	}
}
