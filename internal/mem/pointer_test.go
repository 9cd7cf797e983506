package mem

import (
	"slices"
	"sync/atomic"
	"testing"
)

func TestCastKeepsTheMemoryAndItsSpareCapacity(t *testing.T) {
	words := []uint32{0x04030201, 0x08070605, 0}[:2]
	bytes := Cast[byte](words)
	if !slices.Equal(bytes, []byte{1, 2, 3, 4, 5, 6, 7, 8}) || cap(bytes) != 12 || Base(bytes) != Base(words) {
		t.Errorf("got %v with room for %d", bytes, cap(bytes))
	}
	if whole := Cast[uint64](words[:3]); len(whole) != 1 || cap(whole) != 1 || Cast[byte]([]uint32(nil)) != nil {
		t.Errorf("12 bytes gave %d words, or nil gave something", len(whole))
	}
}

func TestViewStaysWithinItsMemory(t *testing.T) {
	memory := Cast[byte](make([]uint64, 8))[:32]
	View[atomic.Uint64](memory, 8, 3)[2].Store(9)
	if memory[24] != 9 {
		t.Errorf("got %v", memory)
	}
	defer func() {
		if recover() == nil {
			t.Error("a view went past the length of its memory")
		}
	}()
	View[uint64](memory, 8, 4)
}
