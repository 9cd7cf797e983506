package shmmod

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The system calls here take pointers as integers. That is valid because each is converted within the
// call expression, which keeps its memory in place until the call returns.

// Supported reports whether this system has what the transport needs.
const Supported = true

const (
	onlyGrows = unix.F_SEAL_SHRINK | unix.F_SEAL_SEAL
	fixedSize = onlyGrows | unix.F_SEAL_GROW
)

func newMemoryFile(name string) (int, error) {
	return unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
}

func seal(fd, seals int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	return err
}

func sealed(fd, seals int) bool {
	have, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	return err == nil && have&seals == seals
}

func allocate(fd int, offset, size int64) error { return unix.Fallocate(fd, 0, offset, size) }

// punchHole fails only for a file that is sealed against writing.
func punchHole(fd int, offset, size int64) {
	_ = unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, size)
}

// missingBytes returns how much of a shared mapping has no page yet.
func missingBytes(memory []byte) (missing int) {
	page := os.Getpagesize()
	resident := make([]byte, (len(memory)+page-1)/page)
	// If it fails, all count as missing.
	_, _, _ = unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)),
		uintptr(unsafe.Pointer(&resident[0])))
	for _, state := range resident {
		missing += page * int(^state&1)
	}
	return missing
}

// discard gives the pages of shared memory back, in every process. They then read as zeros.
func discard(memory []byte) bool { return unix.Madvise(memory, unix.MADV_REMOVE) == nil }

// These are advice, which the kernel may decline.

// prefault maps all the pages in one call, for a fraction of what a fault on each would cost.
func prefault(memory []byte) { _ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) }

func keepFromDumps(memory []byte) { _ = unix.Madvise(memory, unix.MADV_DONTDUMP) }

func preferHugePages(address, size uintptr) {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, address, size, unix.MADV_HUGEPAGE)
}

func collapse(address, size uintptr) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, address, size, unix.MADV_COLLAPSE)
	return errno
}

func newEvent() (int, error) { return unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK) }

// AllowPeers lets the descendants of the given process, a launcher, copy to and
// from this one where Yama would forbid it. Without Yama there is nothing to do.
func AllowPeers(pid int) { _ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(pid), 0, 0, 0) }

// openProcess returns a pidfd, or -1.
func openProcess(pid int) int {
	pidfd, _ := unix.PidfdOpen(pid, 0) // which gives -1 with its error
	return pidfd
}

func copyAcross(pid int32, chunks []chunk, write bool) (complete bool, _ unix.Errno) {
	call := uintptr(unix.SYS_PROCESS_VM_READV)
	if write {
		call = unix.SYS_PROCESS_VM_WRITEV
	}
	var local [batchChunks]unix.Iovec
	var remote [batchChunks]unix.RemoteIovec
	count := uintptr(len(chunks))
	total := 0
	for i, c := range chunks {
		local[i] = unix.Iovec{Base: unsafe.SliceData(c.local), Len: uint64(len(c.local))}
		remote[i] = unix.RemoteIovec{Base: uintptr(c.remote), Len: len(c.local)}
		total += len(c.local)
	}
	// A raw call, because the scheduler would hand our P to another thread in mid-copy. Package unix
	// would add calls, and after a system call every return is mispredicted.
	n, _, errno := syscall.RawSyscall6(call, uintptr(pid), uintptr(unsafe.Pointer(&local)), count,
		uintptr(unsafe.Pointer(&remote)), count, 0)
	return int(n) == total, errno
}

// mapOver is unix.MmapPtr without its result, which -race would reject as a pointer into
// Go's heap that was made from an integer.
func mapOver(memory []byte, fd, offset, flags int) error {
	_, _, errno := unix.Syscall6(unix.SYS_MMAP, uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)),
		readWrite, uintptr(flags|unix.MAP_FIXED), uintptr(fd), uintptr(offset))
	if errno != 0 {
		return errno
	}
	return nil
}
