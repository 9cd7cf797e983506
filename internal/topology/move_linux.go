package topology

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// affinity returns the cores of the main thread, which is the one that a program or its launcher
// binds. It returns nil if the kernel does not tell.
func affinity() (set CPUSet) {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(unix.Getpid(), &allowed) != nil {
		return nil
	}
	for core, left := 0, allowed.Count(); left > 0; core++ {
		if allowed.IsSet(core) {
			set.add(core)
			left--
		}
	}
	return set
}

// ChangeCore moves this thread to any other core that it may use.
func ChangeCore() {
	move(func(cores unix.CPUSet, current int) unix.CPUSet {
		cores.Clear(current)
		return cores
	})
}

// SpreadOut moves this thread to the i-th of n parts of the cores that it may use.
func SpreadOut(i, n int) {
	move(func(cores unix.CPUSet, _ int) unix.CPUSet { return Partition(&cores, i, n) })
}

// Partition returns the cores that fall to the i-th of n, when they are dealt out evenly and in
// order. Each gets at least one.
func Partition(cores *unix.CPUSet, i, n int) (part unix.CPUSet) {
	count := cores.Count()
	first := i * count / n
	end := min(max(first+1, (i+1)*count/n), count)
	for core, place := 0, 0; place < end; core++ {
		if !cores.IsSet(core) {
			continue
		}
		if place++; place > first {
			part.Set(core)
		}
	}
	return part
}

// move narrows the thread's cores for a moment, so the scheduler stays free to move it again.
// It is only a hint, so it has no error.
func move(narrow func(cores unix.CPUSet, current int) unix.CPUSet) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	var current uint32
	// The pointer is valid as an integer because it is converted within the call, and the kernel does not keep it.
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	if errno != 0 || unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() < 2 {
		return
	}
	wanted := narrow(allowed, int(current))
	if !wanted.IsSet(int(current)) && unix.SchedSetaffinity(0, &wanted) == nil {
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
