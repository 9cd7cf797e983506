// Package algo holds what the collective algorithms have in common: the state of the collective
// in progress, the ranks of one level, buffers with a block for each rank, and the order in which
// operands are combined. The algorithms themselves are in the packages p2p and shm.
package algo

import (
	"context"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
)

// A State is one collective in progress, which all levels share. One goroutine owns it.
//
// Its first failure sticks, and turns every later send, receive and wait into a no-op. So an
// algorithm reads as its message flow, without a check after each line.
type State struct {
	Reporter
	Comm        *ch4.Comm
	Persistent  bool // every collective is a start of the same one
	Ctx         context.Context
	Tag         ch4.Tag     // of all its messages; each pair's order tells the steps apart
	Turn        uint64      // counts the communicator's collectives
	Fingerprint Fingerprint // travels with all its data
	Typed       bool        // each block has an element type of its own
	Op          *op.Op
	Err         error

	arena *arena
}

// A Reporter takes the failures that an algorithm finds.
type Reporter interface {
	// Fail sets Err, unless err is nil or Err is set, and releases the other ranks.
	Fail(err error)
	// Mismatch fails the collective because a member has called a different one.
	Mismatch(member int, mine, theirs Fingerprint)
	// WrongSize fails it because a member has sent a block of another size.
	WrongSize(member, sent, expected int)
}

// FingerprintOf returns the fingerprint that travels with a block.
func (s *State) FingerprintOf(b datatype.Buffer) Fingerprint {
	if s.Typed && b.Size > 0 {
		return s.Fingerprint | typeField(b.Signature)
	}
	return s.Fingerprint
}

// More reports whether a loop over size bytes has another step, which starts at at. There is
// always a first one, so that fingerprints are compared even if there is no data.
func (s *State) More(at, size int) bool { return at == 0 || at < size && s.Err == nil }

// An arena is a collective's temporary memory. Arenas are pooled rather than kept, so that an
// idle communicator holds none, and a busy one stops allocating after its first calls.
type arena struct {
	block []byte
	used  int // may be past the block's end, which then grows for the next call
	most  int
}

var arenas = sync.Pool{New: func() any { return new(arena) }}

// Mark returns a point to which Release frees the temporary memory.
func (s *State) Mark() int {
	if s.arena == nil {
		s.arena = arenas.Get().(*arena)
	}
	return s.arena.used
}

// Release frees the temporary memory that was taken after a Mark.
func (s *State) Release(mark int) { s.arena.used = mark }

// ReleaseAll ends the collective's use of temporary memory.
func (s *State) ReleaseAll() {
	if s.arena != nil {
		s.arena.used = 0
		arenas.Put(s.arena)
		s.arena = nil
	}
}

// Temp returns uninitialized memory, aligned for any element.
func (s *State) Temp(size int) []byte {
	start := s.Mark()
	padded := (size + mem.CacheLine - 1) &^ (mem.CacheLine - 1)
	a := s.arena
	a.used += padded
	if a.used <= tune.CollTempLimit {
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

// TempIf returns temporary memory on the ranks that need it, and nil on the others.
func (s *State) TempIf(needed bool, size int) []byte {
	if !needed {
		return nil
	}
	return s.Temp(size)
}

// TempInts returns n uninitialized integers.
func (s *State) TempInts(n int) []int {
	return mem.Cast[int](s.Temp(n * mem.SizeOf[int]()))[:n]
}

// Pack returns the packed bytes of b: its own memory, if that is contiguous.
func (s *State) Pack(b datatype.Buffer) []byte {
	if b.Layout == nil {
		return b.Bytes()
	}
	packed := s.Temp(b.Size)
	b.Pack(packed, 0)
	return packed
}

// Unpack puts bytes that Pack has returned back in their places.
func (s *State) Unpack(b datatype.Buffer, packed []byte) {
	if b.Layout != nil && s.Err == nil {
		b.Unpack(0, packed)
	}
}

// SetLength starts a step whose ranks must agree on another length than in the one before.
func (s *State) SetLength(length int) { s.Fingerprint = s.Fingerprint.WithLength(length) }
