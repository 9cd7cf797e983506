package shmmod

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// Each end of a link makes the ring that it will read, and gives the other end its address.

// An address comes with three files: the ring to write to, the doorbell's page and its eventfd.
type address struct {
	RingSize uint8 // an index in ringSizes
	Bit      uint8 // of the doorbell, for this link
	Memory   memoryID
}

// A JobSink is a sink that knows whether its peer belongs to another job. Such peers come and
// go, so they do not get the largest rings, which take longer to make than the rest of a link.
type JobSink interface{ OtherJob() bool }

// NewLink implements [netmod.Transport]. It releases the engine's lock meanwhile.
func (t *Transport) NewLink(sink netmod.Sink) (netmod.Link, netmod.Address, error) {
	l := &link{transport: t, sink: sink, bit: uint8(t.linksMade % doorbellBits), wantsRoom: -1}
	if l.otherJob() {
		l.ringSize = 1
	}
	quotas := [len(ringSizes) - 1]int{tune.ShmLargeRings, tune.ShmMediumRings}
	for int(l.ringSize) < len(quotas) && t.bySize[l.ringSize] >= quotas[l.ringSize] {
		l.ringSize++
	}
	// Encoding cannot fail, since the fields have fixed sizes.
	data, _ := binary.Append(nil, binary.NativeEndian, address{l.ringSize, l.bit, t.memory})
	t.linksMade++
	t.bySize[l.ringSize]++
	var files []*os.File
	err := t.withoutLock(func() (err error) {
		l.in, files, err = t.newRing(ringSizes[l.ringSize])
		if err == nil {
			l.prefault(l.in.segment, l.ringSize)
		}
		return err
	})
	if err != nil {
		t.bySize[l.ringSize]--
		return nil, netmod.Address{}, err
	}
	l.in.header.needsDoorbell.Store(1)
	t.byBit[l.bit] = append(t.byBit[l.bit], l)
	return l, netmod.Address{Data: data, Files: files}, nil
}

func (l *link) otherJob() bool {
	s, ok := l.sink.(JobSink)
	return ok && s.OtherJob()
}

// prefault spares a ring's first lap a page fault at each end for every 4 KiB. It leaves out the links
// that may never get so far: those with other jobs, and the many that have the smallest rings.
func (l *link) prefault(ring Segment, size uint8) {
	if !l.otherJob() && int(size) < len(ringSizes)-1 {
		prefault(ring)
	}
}

// newRing makes a ring to read, and the files of its address.
func (t *Transport) newRing(size ringSize) (ring, []*os.File, error) {
	segment, ringFile, err := NewSegment(size.bytes())
	if err != nil {
		return ring{}, nil, err
	}
	files := []*os.File{ringFile}
	for _, fd := range []int{int(t.doorbellFile.Fd()), t.doorbell.event} {
		if fd, err = duplicate(uintptr(fd)); err != nil {
			segment.Unmap()
			for _, f := range files {
				f.Close()
			}
			return ring{}, nil, err
		}
		files = append(files, os.NewFile(uintptr(fd), "doorbell"))
	}
	return ringIn(segment, size), files, nil
}

// withoutLock runs the system calls that make a link, which can take a millisecond. They still go one
// link at a time, so that links which are short of descriptors do not each take a part of what is left.
func (t *Transport) withoutLock(calls func() error) error {
	t.engine.Unlock()
	defer t.engine.Lock()
	t.linking.Lock()
	defer t.linking.Unlock()
	return calls()
}

// Connect implements [netmod.Link]. It releases the engine's lock meanwhile.
func (l *link) Connect(theirs netmod.Address) error {
	var a address
	n, err := binary.Decode(theirs.Data, binary.NativeEndian, &a)
	if err != nil || n != len(theirs.Data) || len(theirs.Files) != 3 ||
		int(a.RingSize) >= len(ringSizes) || a.Bit >= doorbellBits || a.Memory.PID <= 0 {
		return errors.New("malformed shared-memory address")
	}
	size := ringSizes[a.RingSize]
	var segment Segment
	err = l.transport.withoutLock(func() (err error) {
		if l.peerDoorbell, err = mapDoorbell(theirs.Files[1], theirs.Files[2]); err == nil {
			segment, err = MapSegment(theirs.Files[0], size.bytes())
		}
		if err == nil {
			l.prefault(segment, a.RingSize)
		}
		return err
	})
	if err != nil {
		return err
	}
	l.out = ringIn(segment, size)
	l.peerBit = a.Bit
	l.peer = peerMemory{memoryID: a.Memory}
	l.fromFront = l.transport.memory.Token < a.Memory.Token
	l.startPolling()
	return nil
}

func (l *link) connected() bool { return l.out.header != nil }

func (l *link) Close() {
	if l.closed {
		return
	}
	l.closed = true
	t := l.transport
	this := func(other *link) bool { return other == l }
	t.polled = slices.DeleteFunc(t.polled, this)
	t.byBit[l.bit] = slices.DeleteFunc(t.byBit[l.bit], this)
	t.bySize[l.ringSize]--
	if l.connected() {
		l.withdraw()
	}
	for i := range l.transfers {
		l.cancel(l.transfers[i].slot, slotStopped)
	}
	l.releaseIfUnused()
}

// releaseIfUnused frees the mappings and descriptors of a closed link, once no poll is reading its
// ring and its last transfer has ended.
func (l *link) releaseIfUnused() {
	if l.closed && !l.transferring && !l.delivering {
		l.release()
	}
}

func (l *link) release() {
	old := *l
	*l = link{transport: l.transport, closed: true}
	l.transport.engine.Defer(func() {
		old.in.segment.Unmap()
		old.out.segment.Unmap()
		old.peerDoorbell.close()
		old.peer.close()
	})
}
