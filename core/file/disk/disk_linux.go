package disk

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The commands for locks that belong to a descriptor, not to a process.
const setLock, testLock = unix.F_OFD_SETLK, unix.F_OFD_GETLK

func allocate(fd int, offset, size int64) error { return unix.Fallocate(fd, 0, offset, size) }

// The file systems that package unix lacks.
const zfsMagic, gpfsMagic, lustreMagic = 0x2fc12fc1, 0x47504653, 0x0bd00bd0

func kindOf(system *unix.Statfs_t) kind {
	switch uint32(system.Type) {
	case unix.NFS_SUPER_MAGIC:
		return nfs
	case unix.FUSE_SUPER_MAGIC:
		return fuse
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC,
		unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, zfsMagic,
		unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return local
	}
	return other
}

// locksReachAll reports whether a mount is known to show its locks to every host that has the file.
func locksReachAll(system *unix.Statfs_t, stat *unix.Stat_t) bool {
	switch uint32(system.Type) {
	case unix.NFS_SUPER_MAGIC:
		return hasOption(stat.Dev, "local_lock=none") || hasOption(stat.Dev, "local_lock=flock")
	case lustreMagic:
		return hasOption(stat.Dev, "flock")
	case gpfsMagic, unix.CEPH_SUPER_MAGIC:
		return true
	}
	return kindOf(system) == local
}

// hasOption reports whether a device is mounted with an option.
func hasOption(device uint64, option string) bool {
	mounts, _ := os.ReadFile("/proc/thread-self/mountinfo") // without it, nothing is known
	number := fmt.Sprintf("%d:%d", unix.Major(device), unix.Minor(device))
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); len(fields) > 3 && fields[2] == number {
			return slices.Contains(strings.Split(fields[len(fields)-1], ","), option)
		}
	}
	return false
}

// askServer fetches a file's attributes afresh. If they have changed, the kernel drops what it has cached.
func askServer(fd int, name string, flags int) error {
	for {
		err := unix.Statx(fd, name, flags|unix.AT_STATX_FORCE_SYNC, unix.STATX_SIZE, new(unix.Statx_t))
		switch {
		case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EPERM): // an old kernel, or an old container
			return reopen(fd, name)
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
}

// reopen stands in for statx, since NFS also fetches the attributes of whatever is opened.
func reopen(fd int, name string) error {
	if name == "" {
		name = fmt.Sprint("/proc/thread-self/fd/", fd)
	}
	again, err := os.Open(name)
	if err != nil {
		return nil //nolint:nilerr // it may be write-only; the cached attributes are then the best there are
	}
	return again.Close()
}

func refreshFolder(name string) { _ = askServer(unix.AT_FDCWD, name, 0) }

func refreshAttributes(fd int) error { return askServer(fd, "", unix.AT_EMPTY_PATH) }

// dropCache is for changes that the attributes miss, such as two within one tick of the server's clock.
func dropCache(fd int) { _ = unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) }

// setDirect puts no demands of alignment on NFS or FUSE.
func setDirect(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_DIRECT)
	return err
}
