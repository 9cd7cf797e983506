package framed

import (
	"time"

	"go.uber.org/zap"
)

// Fabrics keep their connections by address, and learn late that one has ended.
// A new link may thus inherit a connection that the peer closed with an earlier
// link, or that led to a dead process at the same address, and what is sent on it
// vanishes without an error. So a link first sends empty frames until one is answered.

// The sequence numbers of empty frames.
const (
	hello uint32 = iota
	answer
)

const (
	firstHelloPause = 2 * time.Millisecond
	lastHelloPause  = time.Second
	maxHelloErrors  = 12
	hellosToWarn    = 40 // about half a minute
)

type greeter struct {
	proven     bool // the peer has answered
	owesAnswer bool
	greetings  int // posted
	hellos     int
	failures   int
	nextHello  time.Time
}

// greet sends the greetings that are due, and reports whether data may follow.
func (l *Link) greet() bool {
	if l.owesAnswer && l.postGreeting(answer) {
		l.owesAnswer = false
	}
	if now := time.Now(); !l.proven && l.greetings == 0 && now.After(l.nextHello) && l.postGreeting(hello) {
		l.nextHello = now.Add(min(firstHelloPause<<min(l.hellos, 16), lastHelloPause))
		if l.hellos++; l.hellos == hellosToWarn {
			l.t.traits.Logger.Warn("a peer does not answer on the fabric: it is stopped, or out of reach there",
				zap.String("transport", l.t.traits.Name))
		}
	}
	return l.proven && !l.owesAnswer
}

func (l *Link) postGreeting(kind uint32) bool {
	op, err := l.t.newFrame(greeting, l)
	if err != nil {
		l.Break(err)
		return false
	}
	op.Buf = op.Buf[:HeaderSize]
	Header{Cookie: l.peerCookie, Sequence: kind}.Put(op.Buf)
	l.greetings++
	if !l.t.post(op) {
		l.greetings--
		l.t.freeFrame(op)
		return false
	}
	return true
}

func (l *Link) greetingSent(err error) {
	l.greetings--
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
	if kind == hello {
		l.owesAnswer = true
	} else if !l.proven {
		if l.proven = true; l.t.traits.OwnSockets {
			l.t.tuner.Added(l.t.Fd())
		}
	}
	l.hold()
}
