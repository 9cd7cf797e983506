package shmmod

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
)

// newFrame returns a frame of small pages, all of them written but the last.
func newFrame(t *testing.T) uintptr {
	memory, err := unix.Mmap(-1, 0, 2*frameSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(Segment(memory).Unmap)
	frame := memory[-mem.AddressOf(memory)%frameSize:][:frameSize]
	copy(frame, bytes.Repeat([]byte{1}, frameSize))
	if err := unix.Madvise(frame[frameSize-unix.Getpagesize():], unix.MADV_DONTNEED); err != nil {
		t.Fatal(err)
	}
	return mem.AddressOf(frame)
}

func TestMemoryThatIsReallyUsedBecomesHugePages(t *testing.T) {
	if !hugePagesAllowed() || collapse(newFrame(t), frameSize) != 0 {
		t.Skip("this host has no huge pages to give")
	}
	defer allowanceUsed.Store(allowanceUsed.Swap(1 << 40))
	pages := hugePages{engine: noEngine{}}
	frame := newFrame(t)
	for range tune.HugePageTraffic / frameSize {
		if untouchedBytes(frame) != int64(unix.Getpagesize()) {
			t.Fatalf("%d bytes are untouched", untouchedBytes(frame))
		}
		pages.count(uint64(frame), frameSize)
	}
	if untouchedBytes(frame) != 0 {
		t.Error("it is still in small pages")
	}
}

func TestSparseMemoryCountsAsTakenUntilItIsFreed(t *testing.T) {
	if !overcommits() {
		t.Skip("this host would really take it")
	}
	most := int(topology.MemoryHeadroom() / 5 * 3)
	for range 2 {
		segment, file, err := NewSparseSegment(context.Background(), most)
		if err != nil {
			t.Fatal(err)
		}
		file.Close()
		if _, err := Alloc(most); !errors.Is(err, fault.NoMemory) {
			t.Errorf("the same memory was sparse twice: %v", err)
		}
		segment.Unmap()
	}
}
