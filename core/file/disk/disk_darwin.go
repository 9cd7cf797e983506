package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// F_OFD_SETLK and F_OFD_GETLK, which package unix lacks.
const setLock, testLock = 90, 92

func allocate(int, int64, int64) error { return errors.ErrUnsupported }

func kindOf(system *unix.Statfs_t) kind {
	switch {
	case system.Flags&unix.MNT_LOCAL != 0:
		return local
	case unix.ByteSliceToString(system.Fstypename[:]) == "nfs":
		return nfs
	}
	return other
}

func locksReachAll(system *unix.Statfs_t, _ *unix.Stat_t) bool { return kindOf(system) == local }

// macOS has no calls that make a client ask its server.

func refreshFolder(string)        {}
func refreshAttributes(int) error { return nil }
func dropCache(int)               {}

func setDirect(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_NOCACHE, 1)
	return err
}
