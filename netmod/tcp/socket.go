package tcp

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls of the data path are raw: they never block, so the scheduler need not
// hear of them. Their pointers become integers within the call expression, which
// keeps the memory in place, and the kernel does not hold on to them.

var errHungUp = errors.New("the peer closed the connection")

// receive returns 0 and no error if there is nothing to read. buf is not empty.
func receive(fd int, buf []byte) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd),
		uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0, 0)
	if n == 0 {
		return 0, errHungUp
	}
	return outcome(n, errno)
}

// transmit sends prefix and then data, which is not empty. It returns 0 and no
// error if the socket is full or still connecting.
func transmit(fd int, prefix, data []byte) (int, error) {
	if len(prefix) == 0 {
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd),
			uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)), unix.MSG_NOSIGNAL, 0, 0)
		return outcome(n, errno)
	}
	parts := [...]unix.Iovec{{Base: &prefix[0], Len: uint64(len(prefix))}, {Base: &data[0], Len: uint64(len(data))}}
	message := unix.Msghdr{Iov: &parts[0], Iovlen: uint64(len(parts))}
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	return outcome(n, errno)
}

func outcome(n uintptr, errno unix.Errno) (int, error) {
	switch errno {
	case 0:
		return int(n), nil
	case unix.EAGAIN, unix.EINTR:
		return 0, nil
	}
	return 0, errno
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

// boundSocket returns a socket that will use local. Its port is chosen when it
// listens or connects. Accepted sockets inherit its options.
func boundSocket(local netip.Addr) (int, error) {
	if !local.IsValid() {
		return -1, errors.New("no address is given")
	}
	family := unix.AF_INET6
	if local.Is4() {
		family = unix.AF_INET
	}
	address, err := sockaddr(netip.AddrPortFrom(local, 0))
	if err != nil {
		return -1, err
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1),
		unix.Bind(fd, address),
	); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// dial starts to connect. A failure may also show in the first read or write.
func dial(local netip.Addr, peer netip.AddrPort) (int, error) {
	address, err := sockaddr(netip.AddrPortFrom(peer.Addr().WithZone(local.Zone()), peer.Port()))
	if err != nil {
		return -1, err
	}
	fd, err := boundSocket(local)
	if err != nil {
		return -1, err
	}
	if err := unix.Connect(fd, address); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func sockaddr(at netip.AddrPort) (unix.Sockaddr, error) {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}, nil
	}
	address := &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
	if zone := at.Addr().Zone(); zone != "" {
		index, err := strconv.Atoi(zone)
		if err != nil {
			device, err := net.InterfaceByName(zone)
			if err != nil {
				return nil, err
			}
			index = device.Index
		}
		address.ZoneId = uint32(index)
	}
	return address, nil
}

func localPort(fd int) (uint16, error) {
	address, err := unix.Getsockname(fd)
	switch address := address.(type) {
	case *unix.SockaddrInet4:
		return uint16(address.Port), nil
	case *unix.SockaddrInet6:
		return uint16(address.Port), nil
	}
	return 0, err
}
