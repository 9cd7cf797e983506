package control

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// There are no abstract sockets, so they are files in the user's own temporary folder.
func socketPath(name string) string { return filepath.Join(os.TempDir(), "methane-"+name) }

// removeStale clears away the socket of a process that was killed.
func removeStale(path string) {
	if socket, err := net.Dial("unix", path); err == nil {
		socket.Close()
	} else if errors.Is(err, unix.ECONNREFUSED) {
		os.Remove(path)
	}
}

func peerUser(fd int) (uint32, error) {
	peer, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return 0, err
	}
	return peer.Uid, nil
}

// limitRetransmission leaves it to the kernel's own limit.
func limitRetransmission(*net.TCPConn, time.Duration) error { return nil }
