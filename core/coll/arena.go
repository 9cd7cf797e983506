package coll

import (
	"sync"
	"unsafe"

	"github.com/methane/methane/datatype"
)

// An arena is a call's temporary memory. Arenas are pooled rather than kept, so that an
// idle communicator holds none, and a busy one stops allocating after its first calls.
type arena struct {
	block     []byte
	used      int // may be past the block's end, which then grows for the next call
	most      int
	transfers []transfer
	operands  [][]byte
}

var arenas = sync.Pool{New: func() any { return new(arena) }}

const (
	cacheLine = 64
	// An arena that is in steady use is never collected, so it must not keep a rare large need.
	arenaLimit = 16 << 20
)

func (k *Call) arena() *arena {
	if k.room == nil {
		k.room = arenas.Get().(*arena)
	}
	return k.room
}

func (a *arena) recycle() {
	a.used = 0
	arenas.Put(a)
}

// temp returns uninitialized memory, aligned for any element.
func (k *Call) temp(size int) []byte {
	a := k.arena()
	start, padded := a.used, (size+cacheLine-1)&^(cacheLine-1)
	a.used += padded
	if a.used <= arenaLimit {
		a.most = max(a.most, a.used)
	}
	if start == 0 && a.most > len(a.block) {
		a.block = make([]byte, a.most)
	}
	if a.used > len(a.block) {
		return make([]byte, size, padded)
	}
	return a.block[start : start+size : start+size]
}

// mark returns a point to which release frees the temporary memory.
func (k *Call) mark() int { return k.arena().used }

func (k *Call) release(mark int) { k.room.used = mark }

// tempInts returns n uninitialized integers.
func (k *Call) tempInts(n int) []int {
	// The memory is aligned, and long enough.
	return unsafe.Slice((*int)(base(k.temp(n*intSize))), n)
}

const intSize = int(unsafe.Sizeof(0))

// intBytes returns the memory of s.
func intBytes(s []int) []byte {
	b, _ := datatype.Slice(s) // an int holds no pointer
	return b.Bytes()
}

// input returns the packed bytes of b.
func (k *Call) input(b datatype.Buffer) []byte {
	if b.Layout == nil {
		return b.Bytes()
	}
	packed := k.temp(b.Size)
	b.Pack(packed, 0)
	return packed
}

// output returns room for the packed bytes of b, which deliver then puts in their places.
func (k *Call) output(b datatype.Buffer) []byte {
	if b.Layout == nil {
		return b.Bytes()
	}
	return k.temp(b.Size)
}

func (k *Call) deliver(b datatype.Buffer, packed []byte) {
	if b.Layout != nil && k.err == nil {
		b.Unpack(0, packed)
	}
}
