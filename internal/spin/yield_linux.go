package spin

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// YieldCore lets another process run on this core. The goroutine keeps its P:
// handing that over would wake yet another thread on a host that is already full.
func YieldCore() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// ChangeCore moves this thread to another of the cores that it may use, if there is one, and
// leaves it free to move again. It is only a hint, so it has no error.
func ChangeCore() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	var current uint32
	// The kernel writes the number before the call returns.
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	if errno != 0 || unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 {
		return
	}
	others := allowed
	if others.Clear(int(current)); unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
