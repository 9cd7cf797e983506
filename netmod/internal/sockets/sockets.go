// Package sockets finds, tunes and ends the TCP connections inside a fabric library.
//
// When a host goes silent in the middle of a transfer, libfabric's native tcp and
// UCX have no call that stops them from writing to the user's buffer, should the
// host come back. Both do notice the end of a socket, and both keep their sockets
// in the epoll set that they provide to sleep on.
package sockets

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// members returns the descriptors in an epoll set, and in the sets within it.
func members(epoll int) (found []int) {
	// What is no epoll set has no members, and neither has what cannot be read.
	info, _ := os.ReadFile("/proc/thread-self/fdinfo/" + strconv.Itoa(epoll))
	for line := range strings.Lines(string(info)) {
		var member int
		if _, err := fmt.Sscanf(line, "tfd: %d", &member); err != nil {
			continue
		}
		if _, err := unix.Getsockname(member); err == nil {
			found = append(found, member)
		} else {
			found = append(found, members(member)...)
		}
	}
	return found
}

// To returns the connections to host in an epoll set.
func To(host netip.Addr, epoll int) []int {
	return slices.DeleteFunc(members(epoll), func(fd int) bool {
		remote, err := unix.Getpeername(fd)
		return err != nil || AddrPort(remote).Addr() != host.WithZone("")
	})
}

// AddrPort decodes the address of an IP socket.
func AddrPort(address unix.Sockaddr) (none netip.AddrPort) {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return none
}

// End shuts connections down, and leaves their descriptors to their owner.
// What has arrived is discarded, or the owner would still read it into its buffers.
func End(fds []int) {
	scrap := make([]byte, 64<<10)
	for _, fd := range fds {
		_ = unix.Shutdown(fd, unix.SHUT_RDWR) // fails only if it has ended already
		for n := 1; n > 0; {
			n, _, _ = unix.Recvfrom(fd, scrap, unix.MSG_DONTWAIT)
		}
	}
}

// A Tuner applies [AvoidPacing] to the sockets that a library has made.
type Tuner struct{ known, added int }

// Added notes a new connection in an epoll set. The set is read again only when it has grown
// by a good part, which keeps the work linear, and may leave that part as it is.
func (t *Tuner) Added(epoll int) {
	const part = 8
	t.added++
	if t.added*part < t.known {
		return
	}
	all := members(epoll)
	t.known, t.added = len(all), 0
	for _, fd := range all {
		AvoidPacing(fd)
	}
}
