// Package sockets finds and ends the TCP connections inside a fabric library.
//
// When a host goes silent in the middle of a transfer, libfabric's native tcp and
// UCX have no call that stops them from writing to the user's buffer, should the
// host come back. Both do notice the end of a socket, and both keep their sockets
// in the epoll set that they offer to sleep on.
package sockets

import (
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// To returns the connections to host in an epoll set, and in the sets within it.
func To(host netip.Addr, epoll int) (found []int) {
	// What is no epoll set has no members, and neither has what cannot be read.
	info, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(epoll))
	for line := range strings.Lines(string(info)) {
		fields := strings.Fields(line)
		if len(fields) < 2 || fields[0] != "tfd:" {
			continue
		}
		member, err := strconv.Atoi(fields[1])
		if err != nil || member == epoll {
			continue
		}
		switch remote, err := unix.Getpeername(member); {
		case err != nil:
			found = append(found, To(host, member)...)
		case hostOf(remote) == host.WithZone(""):
			found = append(found, member)
		}
	}
	return found
}

func hostOf(address unix.Sockaddr) (none netip.Addr) {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(a.Addr)
	case *unix.SockaddrInet6:
		return netip.AddrFrom16(a.Addr).Unmap()
	}
	return none
}

// End shuts connections down, and leaves their descriptors to their owner.
func End(fds []int) {
	for _, fd := range fds {
		_ = unix.Shutdown(fd, unix.SHUT_RDWR) // fails only if it has ended already
	}
}
