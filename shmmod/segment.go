package shmmod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
)

const (
	readWrite   = unix.PROT_READ | unix.PROT_WRITE
	segmentName = "methane"
)

// A Segment is mapped shared memory. It has no name in any file system, and the
// kernel frees it when the last process unmaps it or dies.
type Segment []byte

// NewSegment makes zeroed memory, and the file by which other processes map it.
// Every page is reserved and the size is sealed first, so no access can raise SIGBUS.
func NewSegment(size int) (Segment, *os.File, error) { return newSegment(segmentName, size, false) }

// NewSparseSegment is like NewSegment, for memory that a program may touch little of (see
// [overcommits]). It waits out a shortage of descriptors.
func NewSparseSegment(ctx context.Context, size int) (segment Segment, file *os.File, err error) {
	err = shortage.Open.Retry(ctx, func() error {
		segment, file, err = newSegment(segmentName, size, overcommits())
		return err
	})
	if err == nil {
		sparse.add(segment)
	}
	return segment, file, err
}

// newSegment leaves the pages of a lazy segment until they are touched.
func newSegment(name string, size int, lazy bool) (Segment, *os.File, error) {
	if err := sparse.checkRoom(size); err != nil {
		return nil, nil, err
	}
	fd, err := newSealedFile(name, size, fixedSize)
	if err != nil {
		return nil, nil, fault.NoMemory.Errorf("create %d bytes of shared memory: %w", size, shortage.Explain(err))
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	if !lazy {
		err = populate(fd, 0, size)
	}
	var segment Segment
	if err == nil {
		segment, err = MapSegment(file, size)
	}
	if err != nil {
		file.Close()
		return nil, nil, fault.NoMemory.Errorf("%d bytes of shared memory: %w", size, err)
	}
	return segment, file, nil
}

// newSealedFile returns a memory file of the given size, which has no pages yet.
func newSealedFile(name string, size, seals int) (int, error) {
	fd, err := newMemoryFile(name)
	if err != nil {
		return -1, err
	}
	if err := cmp.Or(unix.Ftruncate(fd, int64(size)), seal(fd, seals)); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// populate gives a range of a file its pages.
func populate(fd, offset, size int) error {
	// A signal undoes the whole call, so small steps keep a profiled program moving.
	const step = 1 << 20
	for at := 0; at < size; {
		switch err := allocate(fd, int64(offset+at), int64(min(step, size-at))); {
		case err == nil:
			at += step
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
	return nil
}

// MapSegment maps a file from [NewSegment], which must have the given size.
func MapSegment(file *os.File, size int) (Segment, error) {
	fd := int(file.Fd())
	var stat unix.Stat_t
	if !sealed(fd, fixedSize) || unix.Fstat(fd, &stat) != nil || stat.Size != int64(size) {
		return nil, fmt.Errorf("not a sealed segment of %d bytes", size)
	}
	memory, err := unix.Mmap(fd, 0, size, readWrite, unix.MAP_SHARED)
	if err != nil {
		return nil, fault.NoMemory.Errorf("map %d bytes of shared memory: %w", size, err)
	}
	return memory, nil
}

// Unmap ends this process's use of the segment, if there is one.
func (s Segment) Unmap() {
	if s != nil {
		sparse.remove(s)
		_ = unix.Munmap(s) // fails only for memory that Mmap did not return
	}
}

// Memory that is made for the program gets its pages as they are touched, as memory from malloc
// does. A memfd has no size limit to run into, so that can raise SIGBUS only where the kernel
// does not overcommit. There, the pages are reserved at once.
var overcommits = sync.OnceValue(func() bool {
	mode, err := os.ReadFile("/proc/sys/vm/overcommit_memory")
	return err == nil && string(mode) != "2\n"
})

// sparse is this process's sparse memory. Its untouched pages still look free to the kernel.
var sparse = sparseMemory{memory: map[uintptr][]byte{}}

type sparseMemory struct {
	sync.Mutex
	memory map[uintptr][]byte
	bytes  int
}

func (s *sparseMemory) add(memory []byte) {
	s.Lock()
	defer s.Unlock()
	s.memory[mem.AddressOf(memory)] = memory
	s.bytes += len(memory)
}

func (s *sparseMemory) remove(memory []byte) {
	s.Lock()
	defer s.Unlock()
	s.bytes -= len(s.memory[mem.AddressOf(memory)])
	delete(s.memory, mem.AddressOf(memory))
}

// checkRoom is [topology.CheckRoom] for the time when all the sparse memory has been touched.
func (s *sparseMemory) checkRoom(size int) error {
	if size < tune.LargeAllocation {
		return nil
	}
	room := topology.MemoryHeadroom()
	s.Lock()
	defer s.Unlock()
	if int64(size) <= room-int64(s.bytes) {
		return nil
	}
	for _, memory := range s.memory {
		room -= int64(missingBytes(memory))
	}
	if int64(size) > room {
		return fault.NoMemory.Errorf("%d bytes wanted, %d available", size, max(room, 0))
	}
	return nil
}
