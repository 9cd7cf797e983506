package clofork

import "golang.org/x/sys/unix"

// Set marks a descriptor, and its duplicates, to be closed in a forked child.
func Set(fd int) {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETSIG, Mark) // fails only if it is closed
}
