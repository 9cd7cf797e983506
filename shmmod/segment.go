package shmmod

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/host"
	"github.com/methane/methane/internal/shortage"
)

// A Segment is mapped shared memory. It has no name in any file system, and the
// kernel frees it when the last process unmaps it or dies.
type Segment []byte

// NewSegment makes zeroed memory, and the file by which other processes map it.
// Every page is reserved and the size is sealed first, so no access can raise SIGBUS.
func NewSegment(size int) (Segment, *os.File, error) {
	if err := host.CheckRoom(size); err != nil {
		return nil, nil, err
	}
	fd, err := newMemoryFile("methane")
	if err != nil {
		return nil, nil, fault.NoMemory.Errorf("create shared memory: %w", shortage.Explain(err))
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	segment, err := reserve(file, size)
	if err != nil {
		file.Close()
		return nil, nil, fault.NoMemory.Errorf("%d bytes of shared memory: %w", size, err)
	}
	return segment, file, nil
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

func reserve(file *os.File, size int) (Segment, error) {
	if err := populate(int(file.Fd()), 0, size); err != nil {
		return nil, err
	}
	if err := seal(int(file.Fd()), fixedSize); err != nil {
		return nil, err
	}
	return MapSegment(file, size)
}

// MapSegment maps a file from [NewSegment], which must have the given size.
func MapSegment(file *os.File, size int) (Segment, error) {
	var stat unix.Stat_t
	if !sealed(int(file.Fd()), fixedSize) || unix.Fstat(int(file.Fd()), &stat) != nil || stat.Size != int64(size) {
		return nil, fmt.Errorf("not a sealed segment of %d bytes", size)
	}
	mem, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fault.NoMemory.Errorf("map %d bytes of shared memory: %w", size, err)
	}
	return mem, nil
}

// Unmap ends this process's use of the segment, if there is one.
func (s Segment) Unmap() {
	if s != nil {
		_ = unix.Munmap(s) // fails only for memory that Mmap did not return
	}
}

// View returns n values of type T that start at a suitably aligned offset. T must
// hold no pointers.
func View[T any](s Segment, offset, n int) []T {
	room := s[offset : offset+n*int(unsafe.Sizeof(*new(T)))]
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(room))), n)
}
