package sockets

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// nestedConnection returns an epoll set, and a loopback connection in a set within that.
func nestedConnection(t *testing.T) (outer, socket int) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	kept := func(fd int, err error) int {
		t.Helper()
		check(err)
		t.Cleanup(func() { unix.Close(fd) })
		return fd
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(err)
	t.Cleanup(func() { listener.Close() })
	socket = kept(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	check(unix.Connect(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: listener.Addr().(*net.TCPAddr).Port}))
	outer, inner := kept(unix.EpollCreate1(unix.EPOLL_CLOEXEC)), kept(unix.EpollCreate1(unix.EPOLL_CLOEXEC))
	check(unix.EpollCtl(inner, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLIN}))
	check(unix.EpollCtl(outer, unix.EPOLL_CTL_ADD, inner, &unix.EpollEvent{Events: unix.EPOLLIN}))
	return outer, socket
}

func TestConnectionsAreFoundByTheirHost(t *testing.T) {
	epoll, socket := nestedConnection(t)
	if found := To(netip.MustParseAddr("127.0.0.1"), epoll); !slices.Equal(found, []int{socket}) {
		t.Errorf("found %v, want descriptor %d", found, socket)
	}
	if found := To(netip.MustParseAddr("127.0.0.2"), epoll); len(found) > 0 {
		t.Errorf("found %v for another host", found)
	}
}

func TestATunerReplacesOnlyBBR(t *testing.T) {
	epoll, socket := nestedConnection(t)
	for _, wanted := range []string{"reno", "bbr"} {
		_ = unix.SetsockoptString(socket, unix.IPPROTO_TCP, unix.TCP_CONGESTION, wanted) // not every host has BBR
		before, _ := unix.GetsockoptString(socket, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
		new(Tuner).Added(epoll)
		after, err := unix.GetsockoptString(socket, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
		if err != nil || (after != before) != strings.HasPrefix(before, "bbr") {
			t.Errorf("%s became %s (%v)", before, after, err)
		}
	}
}
