package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/clofork"
)

// The calls of the data path are raw: they never block, so the scheduler need not
// hear of them. Their pointers become integers within the call expression, which
// keeps the memory in place, and the kernel does not hold on to them.

// receive returns 0 and no error if there is nothing to read. buf is not empty.
func receive(fd int, buf []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0, 0)
	if n == 0 {
		return 0, errHungUp
	}
	return ioResult(n, errno)
}

// transmit sends prefix and then data, which is not empty. It returns 0 and no
// error if the socket is full or still connecting.
func transmit(fd int, prefix, data []byte) (int, error) {
	if len(prefix) == 0 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
			uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0)
		return ioResult(n, errno)
	}
	parts := [...]unix.Iovec{
		{Base: &prefix[0], Len: uint64(len(prefix))},
		{Base: &data[0], Len: uint64(len(data))},
	}
	message := unix.Msghdr{Iov: &parts[0], Iovlen: uint64(len(parts))}
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd),
		uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	return ioResult(n, errno)
}

// notSent returns how many of the bytes that a socket has taken it has yet to send.
func notSent(fd int) int {
	var n int32 // stays 0 if the kernel cannot tell
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCOUTQNSD, uintptr(unsafe.Pointer(&n)))
	return int(n)
}

// writableOnlyIfEmpty makes a socket count as full until it has sent everything.
// That slows a large write, so it is only for the time of a sleep.
func writableOnlyIfEmpty(fd int, on bool) {
	limit := 0 // the host's default
	if on {
		limit = 1
	}
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, limit) // or the sleeper wakes early
}

func ioResult(n uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
}

type pollEvent = unix.EpollEvent

const (
	pollAdd, pollModify, pollDelete = unix.EPOLL_CTL_ADD, unix.EPOLL_CTL_MOD, unix.EPOLL_CTL_DEL
	readable, writable              = unix.EPOLLIN, unix.EPOLLOUT
)

func newPollSet() (int, error) { return unix.EpollCreate1(unix.EPOLL_CLOEXEC) }

func (f *fabric) pollControl(op, fd int, events uint32) error {
	return unix.EpollCtl(f.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// ready collects events without waiting. A call that is interrupted finds none.
func ready(epoll int, events []unix.EpollEvent) int {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll),
		uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func describe(e *pollEvent) (fd int, onlyRoom bool) { return int(e.Fd), e.Events == writable }

func newSocket(family int) (int, error) {
	return keepFromChildren(unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
}

func accept(listener int) (int, error) {
	fd, _, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	return keepFromChildren(fd, err)
}

// keepFromChildren has a new socket closed in forked children.
func keepFromChildren(fd int, err error) (int, error) {
	if err == nil {
		clofork.Set(fd)
	}
	return fd, err
}

// deferPort lets connections to different peers share a local port, where that can be had.
func deferPort(fd int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
}

// deferAccept has the kernel hold back a connection that says nothing.
func deferAccept(listener int) error {
	const seconds = 60
	return unix.SetsockoptInt(listener, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, seconds)
}
