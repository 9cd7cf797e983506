package framed

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/methane/methane/netmod"
)

// The two ends of a link exchange addresses on the control socket, and each calls Connect.
//
// That is enough for a [Traits.Stream] fabric. The libraries keep their connections by address,
// and learn late that one has ended. A new link may thus inherit a connection that the peer closed
// with an earlier link, or that led to a dead process at the same address, and what is sent on it
// vanishes without an error. So before its first data, a link sends hellos until one is answered.

// The kinds of empty frame.
const (
	hello uint32 = iota
	helloReply
	bareAck // no part of the handshake, and never lost; see ack.go
)

// Together these give up on a path after about 4 s of errors.
const (
	firstHelloPause = 2 * time.Millisecond
	lastHelloPause  = time.Second
	maxHelloErrors  = 12
)

type handshake struct {
	established bool // the peer has answered a hello
	owesReply   bool
	empties     int // empty frames that the fabric holds
	helloPause  time.Duration
	failures    int
	nextHello   time.Time
}

// A link's address is the transport's name, a zero byte, and then:
//
//	cookie:8 frame size:4 part size:4 the fabric's address
const addressFixed = 16

func (l *Link) address() []byte {
	traits := &l.t.traits
	data := append([]byte(traits.Name), 0)
	data = wire.AppendUint64(data, l.cookie)
	data = wire.AppendUint32(data, uint32(traits.FrameSize))
	data = wire.AppendUint32(data, uint32(traits.PartSize))
	return append(data, traits.Address...)
}

// ErrBadAddress is the error of a Connect whose address cannot be decoded.
var ErrBadAddress = errors.New("the peer's address is garbled")

// Connect implements [netmod.Link].
func (l *Link) Connect(address netmod.Address) error {
	traits := &l.t.traits
	name, rest, _ := strings.Cut(string(address.Data), "\x00")
	if len(rest) < addressFixed {
		return ErrBadAddress
	}
	if name != traits.Name {
		return fmt.Errorf("this process uses %s, and its peer %.64q", traits.Name, name)
	}
	data := []byte(rest)
	l.peerCookie = wire.Uint64(data)
	l.frameSize = min(traits.FrameSize, int(wire.Uint32(data[8:]))&^7)
	l.partSize = min(traits.PartSize, int(wire.Uint32(data[12:])))
	if l.frameSize < MinFrame || l.partSize < MinFrame {
		return ErrBadAddress
	}
	if err := l.conn.Connect(data[addressFixed:], l.peerCookie); err != nil {
		return fmt.Errorf("%s: %w", traits.Name, err)
	}
	l.state, l.established = open, traits.Stream
	return nil
}

// advanceHandshake posts the empty frames that are due, and reports whether data may follow.
func (l *Link) advanceHandshake() bool {
	if l.owesReply && l.postEmpty(helloReply) {
		l.owesReply = false
	}
	if !l.established && l.empties == 0 && time.Now().After(l.nextHello) && l.postEmpty(hello) {
		l.helloPause = min(max(2*l.helloPause, firstHelloPause), lastHelloPause)
		l.nextHello = time.Now().Add(l.helloPause)
	}
	return l.established && !l.owesReply
}

// IsHandshake reports whether op is a hello or its reply, which a fabric may lose.
func IsHandshake(op *Op) bool { return op.role == emptySend && ReadHeader(op.Buf).Sequence != bareAck }

func (l *Link) postEmpty(kind uint32) bool {
	op := l.newFrame(emptySend)
	if op == nil {
		return false
	}
	op.Buf = op.Buf[:HeaderSize]
	Header{Cookie: l.peerCookie, Sequence: kind, Ack: l.expected}.Put(op.Buf)
	l.empties++
	if !l.post(op) {
		l.empties--
		l.t.ops.putFrame(op)
		return false
	}
	return true
}

func (l *Link) emptyCompleted(err error) {
	l.empties--
	if err != nil {
		l.ConnectionLost(err)
	}
}

// ConnectionLost reports that the link's connection has ended. That breaks the link if it may
// have carried data, or if it keeps happening. Otherwise the fabric connects anew.
func (l *Link) ConnectionLost(err error) {
	l.failures++
	if l.established || l.failures > maxHelloErrors {
		l.Break(err)
	}
}

func (l *Link) receiveEmpty(kind uint32) {
	switch {
	case kind == hello:
		l.owesReply = true
		l.schedule()
	case kind == helloReply && !l.established:
		l.established = true
		l.schedule()
		if l.t.traits.OwnSockets {
			l.t.tuner.Added(l.t.Fd())
		}
	}
}
