package ch4

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/netmod"
)

// A sleeper blocks a thread on a kqueue of the transports' descriptors.
type sleeper struct {
	queue  int
	opened bool
	limit  *unix.Timespec
}

func (s *sleeper) open() (err error) {
	if s.queue, err = unix.Kqueue(); err != nil { // which no child inherits
		return fmt.Errorf("create kqueue: %w", err)
	}
	s.opened = true
	return s.change(unix.Kevent_t{Filter: unix.EVFILT_USER, Flags: unix.EV_ADD | unix.EV_CLEAR})
}

func (s *sleeper) change(event unix.Kevent_t) error {
	_, err := unix.Kevent(s.queue, []unix.Kevent_t{event}, nil, nil)
	return err
}

func (s *sleeper) add(fd int) error {
	if fd < 0 {
		return nil
	}
	return s.change(unix.Kevent_t{Ident: uint64(fd), Filter: unix.EVFILT_READ, Flags: unix.EV_ADD})
}

func (s *sleeper) prepare(nap time.Duration) {
	if s.limit = nil; nap != netmod.Forever {
		s.limit = new(unix.NsecToTimespec(int64(nap)))
	}
}

// A signal may end a sleep early, which is harmless. The calls fail otherwise only on a
// descriptor that is closed.
func (s *sleeper) sleep() { _, _ = unix.Kevent(s.queue, nil, make([]unix.Kevent_t, 4), s.limit) }

func (s *sleeper) interrupt() {
	_ = s.change(unix.Kevent_t{Filter: unix.EVFILT_USER, Fflags: unix.NOTE_TRIGGER})
}

// disarm has nothing to do, since an event wakes no thread but the one in sleep.
func (*sleeper) disarm() {}

func (s *sleeper) close() {
	if s.opened {
		unix.Close(s.queue)
	}
}
