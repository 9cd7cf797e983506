package shmmod

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
)

// A doorbell is how a rank hears of work on the rings that it is not polling. Every
// peer maps its page and holds its eventfd.
type doorbell struct {
	*doorbellPage
	segment Segment
	event   int
}

type doorbellPage struct {
	rung   atomic.Uint64 // a bit for each link, which links share if there are many
	asleep atomic.Uint64 // the number of the owner's current sleep, or 0
}

const (
	doorbellBytes = 4096
	doorbellBits  = 64
)

// newDoorbell returns a doorbell, and the file of its page.
func newDoorbell() (doorbell, *os.File, error) {
	segment, page, err := NewSegment(doorbellBytes)
	if err != nil {
		return doorbell{}, nil, err
	}
	event, err := newEvent()
	if err != nil {
		segment.Unmap()
		page.Close()
		return doorbell{}, nil, fmt.Errorf("create doorbell: %w", err)
	}
	return doorbell{&mem.View[doorbellPage](segment, 0, 1)[0], segment, event}, page, nil
}

// mapDoorbell opens a peer's doorbell.
func mapDoorbell(page, eventFile *os.File) (doorbell, error) {
	segment, err := MapSegment(page, doorbellBytes)
	if err != nil {
		return doorbell{}, err
	}
	// File.Fd could make the descriptor blocking, for its owner too.
	var event int
	var dupErr error
	raw, err := eventFile.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { event, dupErr = duplicate(fd) })
	}
	if err = errors.Join(err, dupErr); err != nil {
		segment.Unmap()
		return doorbell{}, err
	}
	return doorbell{&mem.View[doorbellPage](segment, 0, 1)[0], segment, event}, nil
}

// duplicate copies a descriptor of a doorbell.
func duplicate(fd uintptr) (int, error) {
	copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("share doorbell: %w", err)
	}
	return copied, nil
}

// ring marks a link as having work, and wakes the doorbell's owner if that sleeps.
func (d *doorbell) ring(bit uint8) {
	if d.rung.Load()&(1<<bit) == 0 {
		d.rung.Or(1 << bit)
	}
	// The flag is cleared after the write, so that a peer that is stopped in between does not keep the
	// others from waking the owner.
	if sleep := d.asleep.Load(); sleep != 0 {
		one := uint64(1)
		_, _ = unix.Write(d.event, mem.BytesOf(&one)) // fails only when it is readable already
		d.asleep.CompareAndSwap(sleep, 0)
	}
}

func (d *doorbell) drain() {
	var count [8]byte
	_, _ = unix.Read(d.event, count[:]) // fails only when it is drained already
}

func (d *doorbell) close() {
	if d.segment != nil {
		d.segment.Unmap()
		unix.Close(d.event)
		*d = doorbell{}
	}
}
