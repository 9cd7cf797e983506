package datatype

import (
	"math/bits"
	"sync"
)

// A Scratch is a contiguous buffer in recycled memory. One that is never released is only garbage.
type Scratch struct {
	Buffer
	memory []byte
}

// scratches has a pool for each power of two, so that a short message cannot hold on to long memory.
var scratches [bits.UintSize]sync.Pool

func scratchPool(size int) *sync.Pool { return &scratches[bits.Len(uint(size))] }

// NewScratch returns size bytes, which may hold anything.
func NewScratch(size int) *Scratch {
	s, _ := scratchPool(size).Get().(*Scratch)
	if s == nil || len(s.memory) < size {
		s = &Scratch{memory: make([]byte, size)}
	}
	s.Buffer = Bytes(s.memory[:size])
	return s
}

// Packed returns a contiguous copy of what b holds.
func Packed(b Buffer) *Scratch {
	s := NewScratch(b.Size)
	s.Signature = b.Signature
	b.Pack(s.Bytes(), 0)
	return s
}

// Release gives the memory back, once nothing uses it. s may be nil.
func (s *Scratch) Release() {
	if s != nil {
		scratchPool(len(s.memory)).Put(s)
	}
}
