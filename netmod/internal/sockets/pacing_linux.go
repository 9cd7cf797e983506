package sockets

import (
	"strings"

	"golang.org/x/sys/unix"
)

// AvoidPacing replaces BBR, if that is the host's default. It spreads a burst over
// time, and ranks send in bursts and then wait for them. Any other choice stands.
func AvoidPacing(fd int) {
	current, _ := unix.GetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
	if !strings.HasPrefix(current, "bbr") {
		return
	}
	for _, other := range []string{"cubic", "reno"} { // every user may have the last
		if unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, other) == nil {
			return
		}
	}
}
