package codec

import (
	"bytes"

	"github.com/methane/methane/internal/mem"
)

// A decoded string or slice of numbers gets its memory in one of three ways. Its capacity is always
// its length, so an append cannot reach a neighbour.
//
//	short   It shares a chunk with others of its message, since an allocation costs more than the copy.
//	long    It stays where it was received, if the message may be kept and is not much longer.
//	other   It gets an allocation of its own.
//
// Whoever keeps only one of them keeps its chunk or its message alive, and the limits bound that.
const (
	chunkBytes = 512
	shortBytes = chunkBytes / 4
	longBytes  = 4 << 10
	keptShare  = 8 // what stays in a message is at least one part in so many of it
)

// A store finds memory for the strings and the slices of numbers in one message.
type store struct {
	chunk     []byte // what is left of it
	keepsFrom int    // the least length that stays in the message, or 0 if none may
	hasKept   bool
}

// keepingStore returns a store that may keep message, unless much of its capacity would be wasted.
func keepingStore(message []byte) store {
	if len(message) < cap(message)/3*2 {
		return store{}
	}
	return store{keepsFrom: max(longBytes, len(message)/keptShare)}
}

// place returns memory that has the bytes of part and the alignment, and is not nil. The message goes on
// for so many bytes after part.
func (s *store) place(part []byte, align, following int) []byte {
	n := len(part)
	switch {
	case n == 0:
		return []byte{}
	case n <= shortBytes:
		return s.placeShort(part, align, following)
	case s.keepsFrom > 0 && n >= s.keepsFrom && padding(int(mem.AddressOf(part)), align) == 0:
		s.hasKept = true
		return part
	}
	return bytes.Clone(part) // which, unlike make, does not clear the memory first
}

func (s *store) placeShort(part []byte, align, following int) []byte {
	start := padding(int(mem.AddressOf(s.chunk)), align)
	if start+len(part) > len(s.chunk) {
		words := (min(len(part)+following, chunkBytes) + wordBytes - 1) / wordBytes
		s.chunk, start = mem.Cast[byte](make([]uint64, words)), 0
	}
	memory := s.chunk[start:][:len(part)]
	s.chunk = s.chunk[start+len(part):]
	copy(memory, part)
	return memory
}

// padding returns how far offset is short of a multiple of align, which is a power of two.
func padding(offset, align int) int { return -offset & (align - 1) }
