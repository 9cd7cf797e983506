package progress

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

// add leaves it to listen to add the descriptor.
func (*sleeper) add(int) error { return nil }

// A signal may end a sleep early, which is harmless. The calls below fail otherwise only on a
// descriptor that is closed, or for want of an event to delete.

func (s *sleeper) setTimer(after time.Duration) {
	timer := unix.Kevent_t{Filter: unix.EVFILT_TIMER, Flags: unix.EV_ADD | unix.EV_ONESHOT}
	timer.Fflags = unix.NOTE_NSECONDS
	timer.Data = int64(after)
	if after == netmod.Forever {
		timer.Flags = unix.EV_DELETE
	}
	_ = s.change(timer)
}

func (s *sleeper) listen(fd int, on bool) {
	event := unix.Kevent_t{Ident: uint64(fd), Filter: unix.EVFILT_READ, Flags: unix.EV_DELETE}
	if on {
		event.Flags = unix.EV_ADD
	}
	_ = s.change(event)
}

func (s *sleeper) sleep() { _, _ = unix.Kevent(s.queue, nil, make([]unix.Kevent_t, 4), nil) }

func (s *sleeper) interrupt() {
	_ = s.change(unix.Kevent_t{Filter: unix.EVFILT_USER, Fflags: unix.NOTE_TRIGGER})
}

func (s *sleeper) close() {
	if s.opened {
		unix.Close(s.queue)
		s.queue = -1 // a stopped engine may still be polled, and the number may be reused
	}
}
