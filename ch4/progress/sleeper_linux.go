package progress

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/netmod"
)

// A sleeper waits in Go's netpoller for the transports' descriptors. They sit in an
// epoll set of their own, enabled for one event at a time: given to Go directly, they
// would wake a thread for every packet, even while a waiter is polling.
type sleeper struct {
	epoll int
	file  *os.File
	raw   syscall.RawConn
	ready func(uintptr) bool
}

func (s *sleeper) open() (err error) {
	if s.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return fmt.Errorf("create epoll set: %w", err)
	}
	err = unix.SetNonblock(s.epoll, true)
	s.file = os.NewFile(uintptr(s.epoll), "epoll set")
	if err == nil {
		s.raw, err = s.file.SyscallConn()
	}
	var events [4]unix.EpollEvent
	s.ready = func(fd uintptr) bool {
		n, err := unix.EpollWait(int(fd), events[:], 0)
		return n > 0 || err != nil
	}
	return err
}

func (s *sleeper) add(fd int) error {
	if fd < 0 {
		return nil
	}
	return unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLONESHOT})
}

// The calls below, except sleep, are made under the engine's lock. They fail only on a
// descriptor that is closed.

// setTimer ends the present or next sleep after the given time.
func (s *sleeper) setTimer(after time.Duration) {
	var deadline time.Time
	if after != netmod.Forever {
		deadline = time.Now().Add(after)
	}
	_ = s.file.SetReadDeadline(deadline)
}

func (s *sleeper) listen(fd int, on bool) {
	event := unix.EpollEvent{Events: unix.EPOLLONESHOT}
	if on {
		event.Events |= unix.EPOLLIN
	}
	_ = unix.EpollCtl(s.epoll, unix.EPOLL_CTL_MOD, fd, &event)
}

func (s *sleeper) sleep()     { _ = s.raw.Read(s.ready) }
func (s *sleeper) interrupt() { _ = s.file.SetReadDeadline(time.Unix(1, 0)) }

func (s *sleeper) close() {
	if s.file != nil {
		s.file.Close()
	}
}
