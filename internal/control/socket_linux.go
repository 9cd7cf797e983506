package control

import (
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An abstract socket has no file to leave behind, and belongs to one network namespace.
func socketPath(name string) string { return "@methane/" + name }

func sameUser(socket *net.UnixConn) (same bool) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a closed socket is nobody's
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			same = err == nil && int(peer.Uid) == os.Geteuid()
		})
	}
	return same
}

func limitRetransmission(socket *net.TCPConn, limit time.Duration) (err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
	})
	return errors.Join(closed, err)
}
