package rdma

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// CanLock returns an error if this process may not lock so many bytes in memory, which is
// what registering them takes. It asks the kernel, since a capability lifts the limit.
func CanLock(bytes int) error {
	if bytes == 0 {
		return nil
	}
	mem, err := unix.Mmap(-1, 0, bytes, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_LOCKED)
	if err == nil {
		return unix.Munmap(mem)
	}
	var limit unix.Rlimit
	if errors.Is(err, unix.ENOMEM) || unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		return nil // that says nothing about the limit
	}
	return fmt.Errorf("needs %d KiB of locked memory, but ulimit -l is %d", bytes>>10, limit.Cur>>10)
}
