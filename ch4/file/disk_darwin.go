package file

import "golang.org/x/sys/unix"

// F_OFD_SETLK, F_OFD_SETLKW and F_OFD_GETLK, which package unix lacks.
const setLock, awaitLock, testLock = 90, 91, 92

// allocate only makes the file long enough.
func allocate(fd int, offset, size int64) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Size >= offset+size {
		return err
	}
	return unix.Ftruncate(fd, offset+size)
}
