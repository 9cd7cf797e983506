package shmmod

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
)

// A bell is how a rank hears of work on the rings that it is not polling. Every
// peer maps its page and holds its eventfd.
type bell struct {
	*bellPage
	segment Segment
	event   int
}

type bellPage struct {
	rung   atomic.Uint64 // a bit for each class of links
	asleep atomic.Uint64 // the number of the owner's current sleep, or 0
}

const (
	bellBytes = 4096
	bellBits  = 64
)

// newBell returns a bell, and the file of its page.
func newBell() (bell, *os.File, error) {
	segment, page, err := NewSegment(bellBytes)
	if err != nil {
		return bell{}, nil, err
	}
	event, err := newEvent()
	if err != nil {
		segment.Unmap()
		page.Close()
		return bell{}, nil, fmt.Errorf("create doorbell: %w", err)
	}
	return bell{&mem.View[bellPage](segment, 0, 1)[0], segment, event}, page, nil
}

// mapBell opens a peer's bell.
func mapBell(page, eventFile *os.File) (bell, error) {
	segment, err := MapSegment(page, bellBytes)
	if err != nil {
		return bell{}, err
	}
	// File.Fd could make the descriptor blocking, for its owner too.
	var event int
	var dupErr error
	raw, err := eventFile.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { event, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	}
	if err = errors.Join(err, dupErr); err != nil {
		segment.Unmap()
		return bell{}, fmt.Errorf("open doorbell: %w", err)
	}
	return bell{&mem.View[bellPage](segment, 0, 1)[0], segment, event}, nil
}

func (b *bell) ring(bit uint8) {
	if b.rung.Load()&(1<<bit) == 0 {
		b.rung.Or(1 << bit)
	}
	// The flag is cleared after the write, so that a peer stopped in between silences nobody.
	if sleep := b.asleep.Load(); sleep != 0 {
		var one [8]byte
		binary.NativeEndian.PutUint64(one[:], 1)
		_, _ = unix.Write(b.event, one[:]) // fails only when it is readable already
		b.asleep.CompareAndSwap(sleep, 0)
	}
}

func (b *bell) silence() {
	var count [8]byte
	_, _ = unix.Read(b.event, count[:]) // fails only when it is silent already
}

func (b *bell) close() {
	if b.segment != nil {
		b.segment.Unmap()
		unix.Close(b.event)
		*b = bell{}
	}
}
