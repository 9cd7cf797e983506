package shmmod

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
)

// Supported reports whether this system has what the transport needs. Segments and the
// heap work without, as memory of one process.
const Supported = false

const onlyGrows, fixedSize = 0, 0

func newMemoryFile(name string) (int, error) {
	file, err := os.CreateTemp("", name)
	if err != nil {
		return -1, err
	}
	defer file.Close()
	defer os.Remove(file.Name())
	return unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
}

// allocate writes zeros, which also does what punchHole leaves undone.
func allocate(fd int, offset, size int64) error {
	n, err := unix.Pwrite(fd, make([]byte, size), offset)
	if err == nil && int64(n) < size {
		return unix.ENOSPC
	}
	return err
}

// AllowPeers has nothing to do here.
func AllowPeers(int) {}

func seal(int, int) error                  { return nil }
func sealed(int, int) bool                 { return true }
func punchHole(int, int64, int64)          {}
func missingBytes([]byte) int              { return 0 }
func discard([]byte) bool                  { return false }
func prefault([]byte)                      {}
func preferHugePages(uintptr, uintptr)     {}
func keepFromDumps([]byte)                 {}
func collapse(uintptr, uintptr) unix.Errno { return unix.ENOSYS }
func newEvent() (int, error)               { return -1, errors.ErrUnsupported }
func openProcess(int) int                  { return -1 }

func copyAcross(int32, []chunk, bool) (bool, unix.Errno) { return false, unix.ENOSYS }

func mapOver(memory []byte, fd, offset, flags int) error {
	flags |= unix.MAP_FIXED
	_, err := unix.MmapPtr(fd, int64(offset), mem.Base(memory), uintptr(len(memory)), readWrite, flags)
	return err
}
