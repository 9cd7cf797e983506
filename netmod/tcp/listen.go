package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// A caller is an accepted connection that has not yet shown a cookie.
type caller struct {
	fd     int
	cookie [8]byte
	filled int
}

const (
	// maxStrangers is how many callers are kept beyond those that links wait for.
	maxStrangers = 16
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
		f.watch(addWatch, f.listener, readable))
	port, nameErr := localPort(f.listener)
	if err = errors.Join(err, nameErr); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return netip.AddrPortFrom(f.local.WithZone(""), port).MarshalBinary()
}

func (f *fabric) accept() {
	for range len(f.events) {
		fd, err := accept(f.listener)
		if err == nil {
			if err = f.watch(addWatch, fd, readable); err != nil {
				unix.Close(fd)
			}
		}
		switch {
		case err == nil:
			f.callers = append(f.callers, caller{fd: fd})
			f.identify(fd)
			if len(f.callers) > len(f.awaited)+maxStrangers {
				f.dismiss(0)
			}
		case slices.Contains(shortages, err):
			if f.releasePlace() {
				continue
			}
			if len(f.callers) == 0 {
				f.deafen(err)
				return
			}
			f.dismiss(0)
		default: // none is left, or this one has gone again
			return
		}
	}
}

// releasePlace frees a descriptor that was kept for a call, if there is one.
func (f *fabric) releasePlace() bool {
	for _, c := range f.awaited {
		if c.place.Release() {
			return true
		}
	}
	return false
}

// deafen fails the links that wait for a call, and ignores the listener, which
// would stay readable, until there is a new one.
func (f *fabric) deafen(cause error) {
	for _, c := range f.awaited {
		if c.connected {
			c.fail(fmt.Errorf("accepting a connection: %w", cause))
		}
	}
	f.deaf = f.watch(changeWatch, f.listener, 0) == nil
}

func (f *fabric) hear() {
	f.deaf = f.deaf && f.watch(changeWatch, f.listener, readable) != nil
}

func (f *fabric) dismiss(i int) {
	f.drop(f.callers[i].fd)
	f.callers = slices.Delete(f.callers, i, i+1)
}

// identify reads a caller's cookie, and gives the connection to the link that has it.
func (f *fabric) identify(fd int) {
	i := slices.IndexFunc(f.callers, func(c caller) bool { return c.fd == fd })
	if i < 0 {
		return // closed since the event was collected
	}
	from := &f.callers[i]
	n, err := receive(fd, from.cookie[from.filled:])
	if from.filled += n; err == nil && from.filled < len(from.cookie) {
		return
	}
	c := f.awaited[binary.LittleEndian.Uint64(from.cookie[:])]
	if err != nil || c == nil {
		f.dismiss(i)
		return
	}
	f.callers = slices.Delete(f.callers, i, i+1)
	c.attach(fd)
}
