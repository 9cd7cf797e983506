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
// would wake a thread for every packet, even while a waiter is polling. Its timer is the
// kernel's, since one of Go's wakes a thread at the old time even if it has been postponed.
type sleeper struct {
	epoll, timer int
	file         *os.File
	timerFile    *os.File // which closes timer
	raw          syscall.RawConn
	ready        func(uintptr) bool
	interrupted  bool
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
	if err != nil {
		return err
	}
	if s.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC); err != nil {
		return fmt.Errorf("create timer: %w", err)
	}
	s.timerFile = os.NewFile(uintptr(s.timer), "timer")
	return unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, s.timer, &unix.EpollEvent{Events: unix.EPOLLIN})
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
	var setting unix.ItimerSpec
	if after != netmod.Forever {
		setting.Value = unix.NsecToTimespec(int64(after))
	}
	_ = unix.TimerfdSettime(s.timer, 0, &setting, nil)
	if s.interrupted {
		s.interrupted = false
		_ = s.file.SetReadDeadline(time.Time{})
	}
}

func (s *sleeper) listen(fd int, on bool) {
	event := unix.EpollEvent{Events: unix.EPOLLONESHOT}
	if on {
		event.Events |= unix.EPOLLIN
	}
	_ = unix.EpollCtl(s.epoll, unix.EPOLL_CTL_MOD, fd, &event)
}

func (s *sleeper) sleep() { _ = s.raw.Read(s.ready) }

func (s *sleeper) interrupt() {
	s.interrupted = true
	_ = s.file.SetReadDeadline(time.Unix(1, 0))
}

func (s *sleeper) close() {
	s.file.Close() // either may be nil
	s.timerFile.Close()
	s.timer = -1 // a stopped engine may still be polled, and the number may be reused
}
