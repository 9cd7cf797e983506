package ch4

import (
	"github.com/methane/methane/datatype"
)

// On shared memory, a poll and the matching that follows take longer than a small message's
// trip. So a rank that has nothing else going on watches the sender's link alone for a moment,
// and takes the next packet if that is just what it waits for. Anything else is left for a poll.

// takeNext returns the length of the message that it has put in buf, or -1. The caller
// vouches that no other receive, and no other message, comes first.
func (p *peer) takeNext(context uint64, e envelope, buf datatype.Buffer) int {
	d := p.dev
	if p.shortcut == nil || buf.Size > p.maxBody || e.wildness() != exact || !d.undisturbed() {
		return -1
	}
	h, body, ok := p.shortcut.Peek(d.engine.Pauses())
	if !ok || packetKind(h.Kind) != packetEager || h.Context != context || envelope(h.Match) != e ||
		datatype.Signature(h.Check) != buf.Signature && !takesAnyType(buf, e) || len(body) > buf.Size {
		return -1
	}
	buf.Unpack(0, body)
	p.shortcut.Skip(len(body))
	p.count(h)
	p.repay(len(body) + messageOverhead)
	d.engine.SkippedPoll()
	return len(body)
}

// undisturbed reports whether a poll can be left out: no other goroutine, held packet, transfer
// or backlog depends on one, and the transports are not armed.
func (d *Device) undisturbed() bool {
	return d.engine.MaySkipPoll() && d.transfers|len(d.attended) == 0
}

// takeNext completes the op by the shortcut, if it is a posted receive that is next in line.
func (o *op) takeNext() bool {
	if o.state != opPosted || o.kind != opRecv || o.unusual || o.peer == nil {
		return false
	}
	c := o.comm
	head, at := c.matcher.posted.find(o.envelope)
	if head != o || c.matcher.wildPosted > 0 {
		return false
	}
	n := o.peer.takeNext(c.id, o.envelope, o.buf)
	if n < 0 {
		return false
	}
	c.matcher.unlink(o, head, at)
	o.status = Status{o.rank, o.tag, n, o.buf.Signature}
	o.complete(nil)
	return true
}
