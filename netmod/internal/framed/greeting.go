package framed

import "time"

// Fabrics keep their connections by address, and learn late that one has ended.
// A new link may thus inherit a connection that the peer closed with an earlier
// link, or that led to a dead process at the same address, and what is sent on it
// vanishes without an error. So a link first sends empty frames until one is answered.

// The sequence numbers of empty frames.
const (
	hello uint32 = iota
	answer
	bareAck // no greeting, and never lost; see ack.go
)

const (
	firstHelloPause = 2 * time.Millisecond
	lastHelloPause  = time.Second
	maxHelloErrors  = 12
)

type greeter struct {
	proven     bool // the peer has answered
	owesAnswer bool
	empties    int // posted
	hellos     int
	failures   int
	nextHello  time.Time
}

// greet sends the greetings that are due, and reports whether data may follow.
func (l *Link) greet() bool {
	if l.owesAnswer && l.postEmpty(answer) {
		l.owesAnswer = false
	}
	if now := time.Now(); !l.proven && l.empties == 0 && now.After(l.nextHello) && l.postEmpty(hello) {
		l.nextHello = now.Add(min(firstHelloPause<<min(l.hellos, 16), lastHelloPause))
		l.hellos++
	}
	return l.proven && !l.owesAnswer
}

// IsGreeting reports whether op is a frame that a fabric may lose.
func IsGreeting(op *Op) bool { return op.role == empty && ReadHeader(op.Buf).Sequence != bareAck }

func (l *Link) postEmpty(kind uint32) bool {
	op, err := l.t.newFrame(empty, l)
	if err != nil {
		l.Break(err)
		return false
	}
	op.Buf = op.Buf[:HeaderSize]
	Header{Cookie: l.peerCookie, Sequence: kind, Ack: l.expected}.Put(op.Buf)
	l.empties++
	if !l.t.post(op) {
		l.empties--
		l.t.freeFrame(op)
		return false
	}
	return true
}

func (l *Link) emptySent(err error) {
	l.empties--
	if err != nil {
		l.Interrupt(err)
	}
}

// Interrupt reports that the link's connection has ended. That breaks the link if
// it has carried data, or if it keeps happening. Otherwise the fabric connects anew.
func (l *Link) Interrupt(err error) (broken bool) {
	if l.failures++; l.proven || l.failures > maxHelloErrors {
		l.Break(err)
	}
	return l.cause != nil
}

func (l *Link) greeted(kind uint32) {
	switch {
	case kind == hello:
		l.owesAnswer = true
	case kind != answer || l.proven:
		return
	default:
		l.proven = true
		if l.t.traits.OwnSockets {
			l.t.tuner.Added(l.t.Fd())
		}
	}
	l.hold()
}
