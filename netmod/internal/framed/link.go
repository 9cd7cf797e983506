package framed

import (
	"errors"
	"fmt"
	"strings"

	"github.com/methane/methane/netmod"
)

// A Link implements [netmod.Link].
type Link struct {
	t          *Transport
	conn       Conn
	sink       netmod.Sink
	state      state
	cookie     uint64 // that frames to this end carry
	peerCookie uint64
	frameSize  int // the smaller of the two ends'
	partSize   int

	filling  *Op // the frame that takes the next packet
	used     int // bytes of filling
	reserved int // size of the body between Reserve and Commit
	sequence uint32
	frames   int  // filling, in full, or posted
	starved  bool // a Reserve was refused
	active   bool // in the transport's list of links with something to post

	full, sends, recvs queue // waiting for the fabric
	verdicts           []verdict
	posted             int // operations that the fabric holds
	receiving          int // transfers

	expected uint32 // sequence number of the next frame to deliver
	early    map[uint32][]byte
	garbled  bool

	acks
	greeter
	ending
}

type state uint8

const (
	offered state = iota
	open
	closed
)

// Cookie is the secret that the other end must show. It is never a tag.
func (l *Link) Cookie() uint64 { return l.cookie }

// An offer is the transport's name, a zero byte, and then:
//
//	cookie:8 frame size:4 part size:4 the fabric's address
const offerFixed = 16

func (l *Link) offer() []byte {
	traits := &l.t.traits
	data := append([]byte(traits.Name), 0)
	data = wire.AppendUint64(data, l.cookie)
	data = wire.AppendUint32(data, uint32(traits.FrameSize))
	data = wire.AppendUint32(data, uint32(traits.PartSize))
	return append(data, traits.Address...)
}

var errBadOffer = errors.New("the peer's offer is garbled")

// Connect implements [netmod.Link].
func (l *Link) Connect(offer netmod.Address) error {
	traits := &l.t.traits
	name, rest, _ := strings.Cut(string(offer.Data), "\x00")
	if len(rest) < offerFixed {
		return errBadOffer
	}
	if name != traits.Name {
		return fmt.Errorf("this process uses %s, and its peer %.64q", traits.Name, name)
	}
	data := []byte(rest)
	l.peerCookie = wire.Uint64(data)
	l.frameSize = min(traits.FrameSize, int(wire.Uint32(data[8:]))&^7)
	l.partSize = min(traits.PartSize, int(wire.Uint32(data[12:])))
	if l.frameSize < MinFrame || l.partSize < MinFrame {
		return errBadOffer
	}
	if err := l.conn.Connect(data[offerFixed:], l.peerCookie); err != nil {
		return fmt.Errorf("%s: %w", traits.Name, err)
	}
	l.state, l.proven = open, traits.Stream
	return nil
}

// MaxBody implements [netmod.Link].
func (l *Link) MaxBody() int { return l.frameSize - HeaderSize - recordSize }

// Reserve implements [netmod.Link].
func (l *Link) Reserve(n int) ([]byte, bool) {
	if !l.makeRoom(span(n)) {
		l.starved = true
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
	if more {
		l.hold()
	} else {
		l.push()
	}
}

// makeRoom reports whether the filling frame has room for n more bytes.
func (l *Link) makeRoom(n int) bool {
	if l.filling != nil {
		if l.used+n <= l.frameSize {
			return true
		}
		l.full.push(l.seal())
		l.filling = nil
		if !l.proven || !l.postFull() {
			l.hold()
		}
	}
	if l.frames == l.t.traits.Window || l.sequence-l.acked == maxUnacked || l.state != open || l.cause != nil {
		return false
	}
	op, err := l.t.newFrame(frame, l)
	if err != nil {
		l.Break(err)
		return false
	}
	l.filling, l.used = op, HeaderSize
	op.serial = uint64(l.sequence)
	*l.flight(l.sequence) = flight{}
	l.frames++
	l.sequence++
	return true
}

// seal makes the filling frame ready to be posted. It can still take more packets.
func (l *Link) seal() *Op {
	op := l.filling
	op.Buf = op.Buf[:l.used]
	*l.flight(l.sequence - 1) = flight{packets: l.committed, bytes: int32(l.used)}
	return op
}

// postFull posts the frames that are full, and reports whether none is left.
func (l *Link) postFull() bool {
	for op := l.full.pop(); op != nil; op = l.full.pop() {
		if !l.postFrame(op) {
			l.full.pushFront(op)
			return false
		}
	}
	return true
}

// hold leaves what the link has queued to the next Poll.
func (l *Link) hold() {
	l.t.untried = true
	if !l.active {
		l.active = true
		l.t.active = append(l.t.active, l)
	}
}

// push posts what the link has queued now, if the fabric takes it.
func (l *Link) push() {
	if !l.flush() {
		l.hold()
	}
}

// flush posts what it can, and reports whether nothing is left.
func (l *Link) flush() bool {
	if l.state != open {
		return true
	}
	done := l.t.postAll(&l.recvs)
	done = l.postData() && done
	if l.owesAck && l.postEmpty(bareAck) {
		l.owesAck = false
	}
	return done && !l.owesAck
}

// postData reports whether it could post all. Frames go before transfers, and a frame
// that the fabric refuses goes on filling.
func (l *Link) postData() bool {
	if (!l.proven || l.owesAnswer) && !l.greet() {
		return false
	}
	done := len(l.verdicts) == 0 || l.packVerdicts()
	if !l.postFull() {
		return false
	}
	if op := l.filling; op != nil {
		if !l.postFrame(l.seal()) {
			op.Buf = op.Buf[:cap(op.Buf)]
			return false
		}
		l.filling = nil
	}
	return l.t.postAll(&l.sends) && done
}

// sent is told that the fabric has finished with a frame.
func (l *Link) sent(op *Op, err error) {
	if op.role == empty {
		l.emptySent(err)
		return
	}
	l.frames--
	l.madeRoom()
	if err != nil {
		l.Break(err)
		return
	}
	l.frameFinished(uint32(op.serial))
}

// madeRoom keeps the device from sleeping while a refused Reserve might succeed.
func (l *Link) madeRoom() {
	if l.starved {
		l.starved, l.t.untried = false, true
	}
}
