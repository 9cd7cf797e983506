package framed

import (
	"errors"
	"slices"

	"github.com/methane/methane/netmod"
)

// The path of a packet:
//
//	Reserve, Commit   into the filling frame; when that has no more room, it joins the full ones
//	flush             posts frames and parts, at once or from the next Poll if the link is scheduled
//	frameCompleted    the fabric is done with the buffer; ack.go says when the packet is transmitted
//	receive, unpack   at the other end: put frames in order, and hand their packets to the sink

// A Link implements [netmod.Link] and [netmod.Buffered].
type Link struct {
	t          *Transport
	conn       Conn
	sink       netmod.Sink
	state      state
	cookie     uint64 // that frames to this end carry
	peerCookie uint64
	frameSize  int // the smaller of the two ends'
	partSize   int

	filling   *Op    // the frame that takes the next packet
	used      int    // bytes of filling
	reserved  int    // size of the body between Reserve and Commit
	committed uint64 // packets
	frames    int    // filling, in full, or posted
	blocked   bool   // a Reserve was refused
	scheduled bool   // in the transport's list of links with something to post
	window    sendWindow

	full, sends, recvs []*Op         // waiting for the fabric
	controls           []netmod.Head // waiting for room in a frame
	posted             int           // operations that the fabric holds
	receiving          int           // transfers
	unackedSends       []*xfer       // whose received record has yet to come

	expected   uint32 // sequence number of the next frame to deliver
	outOfOrder map[uint32][]byte
	owesAck    bool
	corrupt    bool // delivery has ended for good, so that the sink never sees packets after a gap

	handshake
	teardown
}

type state uint8

const (
	unconnected state = iota
	open
	closed
)

var (
	errCorrupt  = errors.New("a frame is garbled")
	errSequence = errors.New("a frame is missing or repeated")
)

// Cookie is the secret that the other end must show. It is never a tag.
func (l *Link) Cookie() uint64 { return l.cookie }

// Transmitted implements [netmod.Buffered].
func (l *Link) Transmitted() uint64 { return l.window.packets }

// MaxBody implements [netmod.Link].
func (l *Link) MaxBody() int { return l.frameSize - HeaderSize - recordSize }

// Reserve implements [netmod.Link].
func (l *Link) Reserve(n int) ([]byte, bool) {
	if !l.makeRoom(span(n)) {
		l.blocked = true
		return nil, false
	}
	l.reserved = n
	return l.filling.Buf[l.used+recordSize:][:n:n], true
}

// Commit implements [netmod.Link].
func (l *Link) Commit(h netmod.Head, more bool) {
	putRecord(l.filling.Buf[l.used:], h, uint32(l.reserved))
	l.used += span(l.reserved)
	l.committed++
	if more || !l.flush() {
		l.schedule()
	}
}

// makeRoom reports whether the filling frame has room for n more bytes.
func (l *Link) makeRoom(n int) bool {
	if l.filling != nil {
		if l.used+n <= l.frameSize {
			return true
		}
		l.full = append(l.full, l.seal())
		l.filling = nil
		if !l.established || !postAll(&l.full, l.postFrame) {
			l.schedule()
		}
	}
	if l.frames == l.t.traits.Window || l.window.full() || l.state != open || l.cause != nil {
		return false
	}
	l.filling, l.used = l.newFrame(frameSend), HeaderSize
	if l.filling == nil {
		return false
	}
	l.filling.serial = uint64(l.window.add(l.committed))
	l.frames++
	return true
}

// newFrame returns nil if it cannot register a buffer, which breaks the link.
func (l *Link) newFrame(role role) *Op {
	op, err := l.t.ops.getFrame(role)
	if err != nil {
		l.Break(err)
		return nil
	}
	op.link, op.Conn = l, l.conn
	return op
}

// seal makes the filling frame ready to be posted. It can still take more packets.
func (l *Link) seal() *Op {
	op := l.filling
	op.Buf = op.Buf[:l.used]
	f := l.window.at(uint32(op.serial))
	f.after, f.bytes = l.committed, l.used
	return op
}

// schedule leaves what the link has queued to the next Poll.
func (l *Link) schedule() {
	l.t.mustPoll = true
	if !l.scheduled {
		l.scheduled = true
		l.t.scheduled = append(l.t.scheduled, l)
	}
}

// sendControl queues a record for the other end's link.
func (l *Link) sendControl(kind uint32, key uint64) {
	l.controls = append(l.controls, netmod.Head{Kind: kind, Match: key})
	l.schedule()
}

// flush posts what it can, and reports whether nothing is left.
func (l *Link) flush() bool {
	if l.state != open {
		return true
	}
	recvsPosted := postAll(&l.recvs, l.postPart)
	sendsPosted := l.advanceHandshake() && l.postFrames() && postAll(&l.sends, l.postPart)
	if l.owesAck && l.postEmpty(bareAck) {
		l.owesAck = false
	}
	// Posting may have completed a frame at once, which can add a control.
	return recvsPosted && sendsPosted && !l.owesAck && len(l.controls) == 0
}

// postFrames reports whether it could post all. A frame that the fabric refuses goes on filling.
func (l *Link) postFrames() bool {
	for len(l.controls) > 0 && l.makeRoom(recordSize) {
		putRecord(l.filling.Buf[l.used:], l.controls[0], controlSize)
		l.used += recordSize
		l.controls = slices.Delete(l.controls, 0, 1)
	}
	if !postAll(&l.full, l.postFrame) {
		return false
	}
	if op := l.filling; op != nil {
		if !l.postFrame(l.seal()) {
			op.Buf = op.Buf[:cap(op.Buf)]
			return false
		}
		l.filling = nil
	}
	return true
}

// postFrame writes the header of a sealed frame, and posts it.
func (l *Link) postFrame(op *Op) bool {
	h := Header{Cookie: l.peerCookie, Sequence: uint32(op.serial), Ack: l.expected}
	h.Length = uint32(len(op.Buf) - HeaderSize)
	if !l.t.traits.Stream {
		h.WantsAck = l.window.post(h.Sequence, len(l.unackedSends) > 0, &l.t.traits)
	}
	h.Put(op.Buf)
	if !l.post(op) {
		return false
	}
	l.owesAck, l.t.progress = false, true
	return true
}

// post hands op to the fabric, which may complete it before post returns.
func (l *Link) post(op *Op) bool {
	op.posted = true
	l.posted++
	if l.t.fabric.Post(op) {
		return true
	}
	op.posted = false
	l.posted--
	return false
}

func (l *Link) frameCompleted(op *Op, err error) {
	if op.role == emptySend {
		l.emptyCompleted(err)
		return
	}
	l.frames--
	l.madeRoom()
	if err != nil {
		l.Break(err)
	} else if l.window.complete(uint32(op.serial), &l.t.traits) {
		l.sendControl(ackRequest, 0)
	}
}

// madeRoom keeps the device from sleeping while a refused Reserve might succeed.
func (l *Link) madeRoom() {
	if l.blocked {
		l.blocked, l.t.mustPoll = false, true
	}
}

// receive takes a frame that has this link's cookie.
func (l *Link) receive(h Header, frame []byte) {
	if int(h.Length) != len(frame)-HeaderSize || later(h.Ack, l.window.next) {
		l.Break(errCorrupt)
		return
	}
	if l.window.ack(h.Ack) {
		l.madeRoom()
	}
	switch {
	case h.Length == 0:
		l.receiveEmpty(h.Sequence)
	case h.Sequence == l.expected:
		l.unpack(frame)
		for l.outOfOrder[l.expected] != nil {
			frame = l.outOfOrder[l.expected]
			delete(l.outOfOrder, l.expected)
			l.unpack(frame)
		}
	case h.Sequence-l.expected >= maxUnacked || l.outOfOrder[h.Sequence] != nil:
		l.Break(errSequence)
	default:
		if l.outOfOrder == nil {
			l.outOfOrder = make(map[uint32][]byte)
		}
		l.outOfOrder[h.Sequence] = slices.Clone(frame)
	}
}

// unpack delivers a whole frame even if the sink asks for a pause, since its
// buffer is needed back. The pause comes soon enough: a Poll takes one batch.
func (l *Link) unpack(frame []byte) {
	l.expected++
	if ReadHeader(frame).WantsAck {
		l.oweAck()
	}
	records := frame[HeaderSize:]
	for len(records) >= recordSize && l.state == open && !l.corrupt {
		h, size := readRecord(records)
		if size == controlSize {
			l.receiveControl(h.Kind, h.Match)
			size = 0
		} else if span(size) <= len(records) {
			l.sink.Packet(h, records[recordSize:][:size:size])
		} else {
			break
		}
		records = records[span(size):]
	}
	if len(records) > 0 && l.state == open {
		l.corrupt = true
		l.Break(errCorrupt)
	}
}

func (l *Link) receiveControl(kind uint32, key uint64) {
	switch kind {
	case ackRequest:
		l.oweAck()
	case received:
		l.sendAcked(key)
	case usePackets:
		l.cancelRecv(key, netmod.ErrUsePackets)
	default:
		l.cancelRecv(key, netmod.ErrStopped)
	}
}

// oweAck has the next frame carry an ack, or else an empty one at the end of this Poll.
func (l *Link) oweAck() {
	l.owesAck = true
	l.schedule()
}
