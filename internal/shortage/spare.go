package shortage

import (
	"os"
	"syscall"
)

// A Spare keeps a place in the table of descriptors, so that a process that has run out can
// still open the socket on which to say so. The zero value keeps none. It is for one goroutine.
type Spare struct {
	fd   int
	kept bool
}

// Keep takes a place, unless it has one.
func (s *Spare) Keep() error {
	if s.kept {
		return nil
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	syscall.CloseOnExec(fd)
	s.fd, s.kept = fd, true
	return nil
}

// Release gives the place to whichever descriptor is opened next, and reports whether it had one.
func (s *Spare) Release() bool {
	if !s.kept {
		return false
	}
	syscall.Close(s.fd)
	s.kept = false
	return true
}
