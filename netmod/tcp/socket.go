package tcp

import (
	"errors"
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/netmod/internal/sockets"
)

var errHungUp = errors.New("the peer closed the connection")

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
	address, err := sockaddr(local, 0)
	if err != nil {
		return -1, err
	}
	fd, err := newSocket(family)
	if err != nil {
		return -1, err
	}
	sockets.AvoidPacing(fd)
	deferPort(fd)
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.Bind(fd, address),
	); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// dial starts to connect. A failure may also show in the first read or write.
func dial(local netip.Addr, peer netip.AddrPort) (int, error) {
	address, err := sockaddr(peer.Addr().WithZone(local.Zone()), peer.Port())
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

func sockaddr(host netip.Addr, port uint16) (unix.Sockaddr, error) {
	if host.Is4() {
		return &unix.SockaddrInet4{Addr: host.As4(), Port: int(port)}, nil
	}
	address := &unix.SockaddrInet6{Addr: host.As16(), Port: int(port)}
	if zone := host.Zone(); zone != "" {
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
