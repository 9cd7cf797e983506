package mpi

import (
	"sync"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// A buffer handed to the device escapes to the heap, so the Value calls copy through
// pooled memory instead of using a local variable.
type scratch [64]uint64

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// borrow returns room for n values, which is valid until the loan is given back.
func borrow[T any](n int) ([]T, *scratch) {
	if e := datatype.Of[T](); e.Err != nil || n*e.Size > mem.SizeOf[scratch]() {
		return make([]T, n), nil
	}
	loan := scratchPool.Get().(*scratch)
	// T holds no pointers, fits, and needs no more alignment than a word.
	return mem.Slice[T](mem.PointerTo(loan), n), loan
}

func (s *scratch) giveBack() {
	if s != nil {
		scratchPool.Put(s)
	}
}
