package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/netmod/internal/sockets"
)

// An incoming is an accepted connection that has not yet shown a cookie.
type incoming struct {
	fd     int
	cookie [8]byte
	filled int
}

const (
	// maxUnexpected is how many unidentified connections are kept beyond those that links wait for.
	maxUnexpected = 16
	// The kernel lowers this to its own limit.
	backlog = 1 << 16
)

var shortages = []error{unix.EMFILE, unix.ENFILE, unix.ENOBUFS, unix.ENOMEM, unix.ENOSPC}

// listen opens the listener and the epoll set, and returns the listener's address.
func (f *fabric) listen() (address []byte, err error) {
	if f.listener, err = boundSocket(f.local); err != nil {
		return nil, err
	}
	if f.epoll, err = newPollSet(); err != nil {
		unix.Close(f.listener)
		return nil, err
	}
	err = errors.Join(
		deferAccept(f.listener),
		unix.Listen(f.listener, backlog),
		f.pollControl(pollAdd, f.listener, readable))
	name, nameErr := unix.Getsockname(f.listener)
	if err = errors.Join(err, nameErr); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return sockets.AddrPort(name).MarshalBinary()
}

func (f *fabric) accept() {
	for range len(f.events) {
		fd, err := f.watch(accept(f.listener))
		switch {
		case err == nil:
			f.unidentified = append(f.unidentified, incoming{fd: fd})
			f.identify(fd)
			if len(f.unidentified) > len(f.expected)+maxUnexpected {
				f.reject(0)
			}
		case slices.Contains(shortages, err):
			if f.releaseSpare() {
				continue
			}
			if len(f.unidentified) == 0 {
				f.pauseAccept(err)
				return
			}
			f.reject(0)
		default: // none is left, or this one has gone again
			return
		}
	}
}

// releaseSpare frees a descriptor that was kept for an expected connection, if there is one.
func (f *fabric) releaseSpare() bool {
	for _, c := range f.expected {
		if c.spare.Release() {
			return true
		}
	}
	return false
}

// pauseAccept fails the links that wait for a connection. The listener would stay readable,
// so it is ignored until there is a new link.
func (f *fabric) pauseAccept(cause error) {
	for _, c := range f.expected {
		if c.connected {
			c.fail(fmt.Errorf("accepting a connection: %w", cause))
		}
	}
	f.acceptPaused = f.pollControl(pollModify, f.listener, 0) == nil
}

func (f *fabric) resumeAccept() {
	if f.acceptPaused {
		f.acceptPaused = f.pollControl(pollModify, f.listener, readable) != nil
	}
}

func (f *fabric) reject(i int) {
	f.closeSocket(f.unidentified[i].fd)
	f.unidentified = slices.Delete(f.unidentified, i, i+1)
}

// identify reads the cookie of an incoming connection, and gives the connection to the link that has it.
func (f *fabric) identify(fd int) {
	i := slices.IndexFunc(f.unidentified, func(c incoming) bool { return c.fd == fd })
	if i < 0 {
		return // closed since the event was collected
	}
	from := &f.unidentified[i]
	n, err := receive(fd, from.cookie[from.filled:])
	from.filled += n
	if err == nil && from.filled < len(from.cookie) {
		return
	}
	c := f.expected[binary.LittleEndian.Uint64(from.cookie[:])]
	if err != nil || c == nil {
		f.reject(i)
		return
	}
	f.unidentified = slices.Delete(f.unidentified, i, i+1)
	c.attach(fd)
}
