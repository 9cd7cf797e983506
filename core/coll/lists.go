package coll

import (
	"slices"
	"sync"

	"github.com/methane/methane/datatype"
)

// A loan is the memory of a v form's lists. It goes back to its pool when the collective ends. If
// the collective is persistent, or is never started, it is left to the garbage collector.
type loan struct {
	blocks []datatype.Buffer
	sizes  []int
}

var loans = sync.Pool{New: func() any { return new(loan) }}

// MakeLists gives Dsts and Srcs these lengths, without an allocation. The caller fills them, and
// may then use a for one collective.
func (a *Args) MakeLists(dsts, srcs int) {
	l := a.borrow()
	l.blocks = slices.Grow(l.blocks[:0], dsts+srcs)[:dsts+srcs]
	a.Dsts, a.Srcs = l.blocks[:dsts], l.blocks[dsts:]
}

// MakeSizes does the same for Sizes.
func (a *Args) MakeSizes(n int) {
	l := a.borrow()
	l.sizes = slices.Grow(l.sizes[:0], n)[:n]
	a.Sizes = l.sizes
}

func (a *Args) borrow() *loan {
	if a.loan == nil {
		a.loan = loans.Get().(*loan)
	}
	return a.loan
}

// ownLists copies any lists that are still the caller's.
func (a *Args) ownLists() {
	if a.loan != nil || !a.Kind.has(varied) {
		return
	}
	dsts, srcs, sizes := a.Dsts, a.Srcs, a.Sizes
	a.MakeLists(len(dsts), len(srcs))
	copy(a.Dsts, dsts)
	copy(a.Srcs, srcs)
	if sizes != nil {
		a.MakeSizes(len(sizes))
		copy(a.Sizes, sizes)
	}
}

func (a *Args) returnLists() {
	if a.loan != nil {
		a.loan.giveBack()
		a.loan = nil
	}
}

func (l *loan) giveBack() {
	for i := range l.blocks { // which would keep the program's memory alive
		l.blocks[i].Base, l.blocks[i].Layout = nil, nil
	}
	loans.Put(l)
}
