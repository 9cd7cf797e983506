package control

import (
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// An abstract socket has no file to leave behind, and belongs to one network namespace.
func socketPath(name string) string { return "@methane/" + name }

func removeStale(string) {}

func peerUser(fd int) (uint32, error) {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return peer.Uid, nil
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
