package tcp

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// A kqueue stands in for the epoll set. system_linux.go describes the functions.

func receive(fd int, buf []byte) (int, error) {
	n, err := unix.Read(fd, buf)
	if n == 0 && err == nil {
		return 0, errHungUp
	}
	return ioResult(n, err)
}

func transmit(fd int, prefix, data []byte) (int, error) {
	return ioResult(unix.Writev(fd, [][]byte{prefix, data}))
}

func ioResult(n int, err error) (int, error) {
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENOTCONN) {
		return 0, nil
	}
	return max(n, 0), err
}

type pollEvent = unix.Kevent_t

const (
	pollAdd, pollModify, pollDelete = unix.EV_ADD, unix.EV_ADD, unix.EV_DELETE
	readable, writable              = 1, 2
)

func newPollSet() (int, error) { return unix.Kqueue() }

func (f *fabric) pollControl(op, fd int, events uint32) error {
	change := func(filter int16, event uint32) pollEvent {
		flags := unix.EV_ENABLE
		if events&event == 0 {
			flags = unix.EV_DISABLE
		}
		return pollEvent{Ident: uint64(fd), Filter: filter, Flags: uint16(op | flags)}
	}
	changes := []pollEvent{change(unix.EVFILT_READ, readable), change(unix.EVFILT_WRITE, writable)}
	_, err := unix.Kevent(f.epoll, changes, nil, nil)
	return err
}

func ready(queue int, events []pollEvent) int {
	n, _ := unix.Kevent(queue, nil, events, new(unix.Timespec))
	return max(n, 0)
}

func describe(e *pollEvent) (fd int, onlyRoom bool) {
	return int(e.Ident), e.Filter == unix.EVFILT_WRITE
}

func newSocket(family int) (int, error) {
	return keepFromChildren(func() (int, error) { return unix.Socket(family, unix.SOCK_STREAM, 0) })
}

func accept(listener int) (int, error) {
	return keepFromChildren(func() (int, error) {
		fd, _, err := unix.Accept(listener)
		return fd, err
	})
}

// keepFromChildren makes a new socket nonblocking, and keeps it from child processes.
func keepFromChildren(open func() (int, error)) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := open()
	if err == nil {
		unix.CloseOnExec(fd)
		if err = unix.SetNonblock(fd, true); err != nil {
			unix.Close(fd)
		}
	}
	return fd, err
}

func deferPort(int)         {}
func deferAccept(int) error { return nil }

// notSent is 0, as macOS does not tell unsent bytes from unacknowledged ones.
func notSent(int) int { return 0 }

func writableOnlyIfEmpty(int, bool) {}
