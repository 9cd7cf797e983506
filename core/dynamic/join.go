package dynamic

import (
	"context"
	"errors"
	"fmt"
	"io"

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
	var mine, theirs [MaxPort + 1]byte
	copy(mine[:], l.port)
	err = transferAll(fd, mine[:], unix.POLLOUT, unix.Write)
	if err == nil {
		err = transferAll(fd, theirs[:], unix.POLLIN, unix.Read)
	}
	if err != nil {
		return nil, fmt.Errorf("descriptor %d: %s", fd, err.Error())
	}
	if other := unix.ByteSliceToString(theirs[:]); other <= l.port {
		return Connect(ctx, self, 0, other, 0)
	}
	return Accept(ctx, self, 0, l)
}

// transferAll reads or writes all of data on a descriptor, which may be nonblocking.
func transferAll(fd int, data []byte, event int16, move func(int, []byte) (int, error)) error {
	for len(data) > 0 {
		switch n, err := move(fd, data); {
		case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.EINTR):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, -1) // the next move reports any trouble
		case err != nil:
			return err
		case n == 0:
			return io.ErrUnexpectedEOF
		default:
			data = data[n:]
		}
	}
	return nil
}
