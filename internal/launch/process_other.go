//go:build !linux

package launch

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Other systems have no pidfd, lifeline or affinity. A rank that has joined
// still ends itself when it loses its launcher.

func socketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	return fds, err
}

func processAttributes(detached bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: !detached}
}

func killGroupOnHangup(*os.File, int) {}

func awaitExit(int) {}

func isDying(int) bool { return false }

func isStopped(int) bool { return false }

func awaitsInput(int) bool { return false }

func newBinder() func(i, n int) error {
	return func(int, int) error { return errors.ErrUnsupported }
}

var forkExec = syscall.ForkExec
