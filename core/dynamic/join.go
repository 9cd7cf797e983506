package dynamic

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/session"
)

// Join returns an intercommunicator between self and the process at the other end of a socket
// (MPI_Comm_join). Both open a port and swap them, and the lesser port is the one that is used.
func Join(ctx context.Context, s *session.Session, self *coll.Comm, fd int) (*ch4.Comm, error) {
	l, err := Open(s, true)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	other, err := swapPorts(fd, l.port)
	if err != nil {
		return nil, fmt.Errorf("descriptor %d: %s", fd, err.Error())
	}
	if other <= l.port {
		return Connect(ctx, self, 0, other, 0)
	}
	return Accept(ctx, self, 0, l)
}

// swapPorts works on a copy of the program's descriptor, which may be nonblocking.
func swapPorts(fd int, mine string) (theirs string, err error) {
	if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return "", err
	}
	socket := os.NewFile(uintptr(fd), "socket")
	defer socket.Close()
	text := make([]byte, MaxPort+1)
	copy(text, mine)
	if _, err = socket.Write(text); err == nil {
		_, err = io.ReadFull(socket, text)
	}
	return unix.ByteSliceToString(text), err
}
