package shmmod

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/netmod"
)

// deliverBatch bounds the packets taken from one link in one poll.
const deliverBatch = 64

type link struct {
	in, out   ring
	sink      netmod.Sink
	reserved  int    // the length of the body between Reserve and Commit
	arenaDone uint64 // and where it ends
	repliedTo uint64 // in.cellsDone at the last Commit

	transport  *Transport
	peerBell   bell
	peerBit    uint8 // this link's bit in the peer's bell
	bit        uint8 // and in ours
	geometry   uint8
	swept      uint64 // in.cellsDone at the last sweep
	watched    bool
	closed     bool
	delivering bool

	starved   bool
	wantsRoom int // the body that Reserve refused, or -1
	wantsSlot bool

	transfers
}

// An offer comes with three files: the ring to write to, the bell's page and its eventfd.
type offer struct {
	Geometry, Bit uint8
	Memory        memoryID
}

// A JobSink is a sink that knows whether its peer belongs to another job. Such peers come and
// go, so they do not get the largest rings, which take longer to make than the rest of a link.
type JobSink interface{ OtherJob() bool }

// NewLink implements [netmod.Transport].
func (t *Transport) NewLink(sink netmod.Sink) (netmod.Link, netmod.Address, error) {
	l := &link{transport: t, sink: sink, bit: uint8(t.made % bellBits), wantsRoom: -1}
	if v, ok := sink.(JobSink); ok && v.OtherJob() {
		l.geometry = 1
	}
	for int(l.geometry) < len(geometryCaps) && t.sized[l.geometry] >= geometryCaps[l.geometry] {
		l.geometry++
	}
	data, err := binary.Append(nil, binary.NativeEndian, offer{l.geometry, l.bit, t.memory.id()})
	if err != nil {
		return nil, netmod.Address{}, err
	}
	t.made++
	t.sized[l.geometry]++
	g := geometries[l.geometry]
	relock := t.unlock()
	segment, files, err := t.newRingFiles(g.bytes())
	relock()
	if err != nil {
		t.sized[l.geometry]--
		return nil, netmod.Address{}, err
	}
	l.in = newRing(segment, g)
	l.in.header.unwatched.Store(1)
	t.byBit[l.bit] = append(t.byBit[l.bit], l)
	return l, netmod.Address{Data: data, Files: files}, nil
}

// newRingFiles makes the memory of a ring, and the files of the link's address.
func (t *Transport) newRingFiles(size int) (Segment, []*os.File, error) {
	segment, ringFile, err := NewSegment(size)
	if err != nil {
		return nil, nil, err
	}
	files := []*os.File{ringFile}
	for _, fd := range []int{int(t.bellPage.Fd()), t.bell.event} {
		if fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			segment.Unmap()
			for _, f := range files {
				f.Close()
			}
			return nil, nil, fmt.Errorf("share doorbell: %w", err)
		}
		files = append(files, os.NewFile(uintptr(fd), "doorbell"))
	}
	return segment, files, nil
}

// unlock releases [Transport.Lock] for the system calls that make a link. Those still go one link
// at a time, so that links which are short of descriptors do not each take a part of what is left.
func (t *Transport) unlock() (relock func()) {
	if t.Lock == nil {
		return func() {}
	}
	t.Lock.Unlock()
	t.linking.Lock()
	return func() {
		t.linking.Unlock()
		t.Lock.Lock()
	}
}

func (l *link) Connect(theirs netmod.Address) error {
	var o offer
	n, err := binary.Decode(theirs.Data, binary.NativeEndian, &o)
	if err != nil || n != len(theirs.Data) || len(theirs.Files) != 3 || int(o.Geometry) >= len(geometries) || o.Bit >= bellBits || o.Memory.PID <= 0 {
		return errors.New("malformed shared-memory offer")
	}
	g := geometries[o.Geometry]
	relock := l.transport.unlock()
	var segment Segment
	if l.peerBell, err = mapBell(theirs.Files[1], theirs.Files[2]); err == nil {
		segment, err = MapSegment(theirs.Files[0], g.bytes())
	}
	relock()
	if err != nil {
		return err
	}
	l.out, l.peerBit = newRing(segment, g), o.Bit
	l.peer = peerMemory{memoryID: o.Memory}
	l.fromFront = l.transport.memory.id().Token < o.Memory.Token
	l.watch()
	return nil
}

func (l *link) connected() bool { return l.out.header != nil }

func (l *link) watch() {
	l.watched = true
	l.transport.watched = append(l.transport.watched, l)
	if !l.transport.armed {
		l.in.header.unwatched.Store(0)
	}
}

func (l *link) MaxBody() int { return l.out.maxBody() }

func (l *link) Reserve(n int) ([]byte, bool) {
	start, done := l.out.place(n)
	if !l.out.hasRoom(done) {
		l.wantsRoom = n
		l.starve()
		return nil, false
	}
	l.reserved, l.arenaDone = n, done
	return l.out.body(start, n), true
}

func (l *link) Commit(h netmod.Head, _ bool) {
	l.out.publish(h, l.reserved, l.arenaDone)
	l.repliedTo = l.in.cellsDone
	l.notify()
}

// Put implements [netmod.FastPath].
func (l *link) Put(h netmod.Head, body []byte) bool {
	out := &l.out
	if len(body) > inlineBody || !out.fits(out.arenaDone) {
		return false
	}
	copy(out.cells[out.cell].body[:], body)
	out.publish(h, len(body), out.arenaDone)
	l.repliedTo = l.in.cellsDone
	l.notify()
	return true
}

// notify follows an atomic store that the peer may be waiting for. The peer sets
// its flag before it looks for the last time, so one of the two sees the other.
func (l *link) notify() {
	if l.out.header.unwatched.Load() != 0 {
		l.peerBell.ring(l.peerBit)
	}
}

func (l *link) starve() {
	if !l.starved {
		l.starved = true
		l.transport.starved = append(l.transport.starved, l)
	}
}

// relieved reports whether something that was refused can now be had.
func (l *link) relieved() bool {
	_, done := l.out.place(l.wantsRoom)
	if (l.wantsRoom < 0 || !l.out.hasRoom(done)) && (!l.wantsSlot || l.freeSlot() < 0) {
		return false
	}
	l.starved, l.wantsRoom, l.wantsSlot = false, -1, false
	return true
}

// deliver hands the ring's packets to the sink, and reports whether that wants more.
func (l *link) deliver() bool {
	for range deliverBatch {
		c, n := l.in.peek()
		if c == nil || l.closed {
			break
		}
		if n > l.in.maxBody() {
			l.sink.Fail(fmt.Errorf("a packet of %d bytes in shared memory", n))
			return false
		}
		more := l.sink.Packet(c.head(), l.open(n))
		if l.Skip(n); !more {
			return false
		}
	}
	return true
}

// Peek implements [netmod.FastPath].
func (l *link) Peek(spins int) (h netmod.Head, body []byte, ok bool) {
	c, n := l.in.peek()
	for ; c == nil && spins > 0; spins-- {
		spin.Pause()
		c, n = l.in.peek()
	}
	if c == nil || n > l.in.maxBody() {
		return h, nil, false
	}
	return c.head(), l.open(n), true
}

// open returns the next packet's body, and asks for the cache lines that will be needed next.
func (l *link) open(n int) []byte {
	mem.Edge()
	if l.in.cellsDone != l.repliedTo { // in a burst
		mem.PrefetchRead(mem.BytesOf(&l.in.cells[(l.in.cell+4)&(len(l.in.cells)-1)]))
	} else if l.connected() { // the last packet had a reply, so this one may too
		mem.PrefetchWrite(mem.BytesOf(&l.out.cells[l.out.cell]))
	}
	if n <= inlineBody {
		return l.in.cells[l.in.cell].body[:n]
	}
	start, _ := l.in.place(n)
	mem.PrefetchRead(l.in.arena[start:][:min(n, 512)]) // overlaps with matching
	return l.in.body(start, n)
}

// Skip implements [netmod.FastPath].
func (l *link) Skip(n int) {
	if _, done := l.in.place(n); l.in.consume(done) {
		l.notify()
	}
}

func (l *link) Close() {
	if l.closed {
		return
	}
	l.closed = true
	t := l.transport
	this := func(other *link) bool { return other == l }
	t.watched = slices.DeleteFunc(t.watched, this)
	t.starved = slices.DeleteFunc(t.starved, this)
	t.byBit[l.bit] = slices.DeleteFunc(t.byBit[l.bit], this)
	t.sized[l.geometry]--
	if l.connected() {
		l.withdraw()
	}
	for i := range l.shares {
		l.cancel(l.shares[i].slot, slotStopped)
	}
	l.unmapIfUnused()
}

func (l *link) unmapIfUnused() {
	if l.moving || l.delivering {
		return
	}
	l.in.segment.Unmap()
	l.out.segment.Unmap()
	l.in, l.out = ring{}, ring{}
	l.peerBell.close()
	l.peer.close()
}
