package file

import "golang.org/x/sys/unix"

// The commands for locks that belong to a descriptor, not to a process.
const setLock, awaitLock, testLock = unix.F_OFD_SETLK, unix.F_OFD_SETLKW, unix.F_OFD_GETLK

func allocate(fd int, offset, size int64) error { return unix.Fallocate(fd, 0, offset, size) }
