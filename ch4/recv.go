package ch4

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/netmod"
)

// The receiving half of the protocols that send.go describes.

// Recv returns when a message is in buf. If ctx ends before one matches, nothing is
// lost; if a matched message then stalls, c is revoked.
func (c *Comm) Recv(ctx context.Context, buf datatype.Buffer, source int, tag Tag) (Status, error) {
	if trace.Wanted(ctx) {
		return c.recordRecv(ctx, buf, source, tag)
	}
	d := c.dev
	err := ctx.Err()
	d.lock()
	var p *peer
	if err == nil {
		p, err = c.route(source, tag, true)
	}
	if err == nil && p != nil && tag >= 0 && c.matcher.empty() { // nothing is ahead of it, so try the shortcut
		if n := p.takeNext(c.id, exactEnvelope(c.memberAt(source, tag), tag), buf); n >= 0 {
			d.unlock()
			return Status{source, tag, n, buf.Signature}, nil
		}
	}
	status, err := c.startRecv(opRecv, buf, source, tag, p, err).finish(ctx)
	d.unlock()
	return status, err
}

// Irecv starts a Recv.
func (c *Comm) Irecv(buf datatype.Buffer, source int, tag Tag) Request {
	if trace.On() {
		c.recordStart(opRecv, buf, source, tag)
	}
	d := c.dev
	d.lock()
	p, err := c.route(source, tag, true)
	r := c.startRecv(opRecv, buf, source, tag, p, err).request()
	d.unlock()
	return r
}

// startRecv starts a receive or a probe, given the results of route. An op that
// cannot start is returned completed.
func (c *Comm) startRecv(kind opKind, buf datatype.Buffer, source int, tag Tag, p *peer, err error) *op {
	o := c.enlist(c.takeOp(kind, source, tag))
	if p != nil {
		o.dependOn(p)
	}
	if err != nil || source == ProcNull {
		o.status = nullStatus
		o.complete(err)
		return o
	}
	o.buf = buf
	if p != nil {
		source = c.memberAt(source, tag)
	}
	o.envelope = newEnvelope(source, tag)
	if c.matcher.waiting > 0 {
		if msg := c.matcher.peek(o.envelope); msg != nil {
			if kind != opProbe {
				c.matcher.take(msg)
			}
			o.meet(msg)
			return o
		}
	}
	if p == nil || !p.ready || p.GoneFor(0) || c.anyClosed || c.anySkipped {
		if err := c.checkSenders(o); err != nil {
			o.complete(err)
			return o
		}
	}
	o.state = opPosted
	c.matcher.post(o)
	if !c.dev.watchdogArmed {
		c.dev.armWatchdog()
	}
	return o
}

// arrive matches a message whose first packet has come.
func (p *peer) arrive(context uint64, a *arrival, data []byte) {
	d := p.dev
	if a.envelope.plane() >= planes || a.envelope.wildness() != exact {
		p.Fail(fmt.Errorf("malformed envelope %#x", a.envelope))
		return
	}
	c := d.findComm(context)
	if c == nil {
		d.refuse(a, nil)
		return
	}
	if !c.couldSend(p, a.envelope) {
		p.failForgery(a.envelope)
		return
	}
	o := c.matcher.takePosted(a.envelope)
	for ; o != nil && o.kind == opProbe; o = c.matcher.takePosted(a.envelope) {
		o.observe(a)
		o.complete(nil)
	}
	switch {
	case o != nil && o.kind == opRecv:
		o.receive(a, data)
		if a.sender == 0 {
			p.repay(a.cost())
		}
	case o != nil:
		o.meet(d.stash(a, data))
	case c.err != nil && c.drops(a.envelope.plane()), c.anySkipped && c.skippedHere(a.envelope.tag()):
		d.refuse(a, c)
	case d.overflows(&c.matcher, a):
		d.pushOverflow(&c.matcher, a, data)
	default:
		c.matcher.keep(d.stash(a, data))
	}
}

// meet gives a stored message to an op that matches it.
func (o *op) meet(msg *message) {
	switch o.kind {
	case opProbe:
		o.observe(&msg.arrival)
		o.complete(nil)
	case opMprobe:
		o.observe(&msg.arrival)
		o.state, o.extras().message = opClaimed, msg
		if o.waiter != nil {
			o.dev.engine.Wake(o.waiter)
		}
	default:
		o.receive(&msg.arrival, msg.data)
		o.dev.release(msg)
	}
}

func (o *op) observe(a *arrival) {
	o.status = Status{Source: a.envelope.member(), Tag: a.envelope.tag(), Bytes: a.size, Signature: a.signature}
	if a.envelope.plane() == user {
		o.status.Source -= o.comm.remote.Start
	}
	if o.peer == nil {
		o.dependOn(a.peer)
	}
}

// takesAnyType reports whether a receive need not look at a message's type, as none in C does.
func takesAnyType(buf datatype.Buffer, e envelope) bool {
	return buf.Signature == datatype.Any && e.plane() == user
}

// receive starts to store a matched message.
func (o *op) receive(a *arrival, data []byte) {
	p := a.peer
	o.observe(a)
	if o.unusual && o.extra != nil && o.extra.provide != nil {
		o.buf = o.extra.provide(o.status)
	}
	if takesAnyType(o.buf, a.envelope) {
		o.status.Signature = datatype.Any
	}
	plain := a.sender == 0 && o.status.Signature == o.buf.Signature && a.size <= o.buf.Size
	if !plain {
		o.unusual, o.sent, o.size, o.length = true, a.signature, a.size, min(a.size, o.buf.Size)
		if o.wrongType() {
			o.length = 0
		}
		if o.status.Bytes = o.length; o.tag.plane() == user {
			o.status.Signature = o.buf.Signature
		}
		if a.sender != 0 {
			o.remote, o.key, o.exposed = a.sender, a.key, a.exposed && o.buf.Layout == nil && o.length > 0
			if a.fetching && a.epoch == p.Epoch() && p.State() != conn.Drained {
				p.takeOverFetch(o, a)
			} else {
				p.answer(o, a.epoch)
			}
			return
		}
	}
	o.buf.Unpack(0, data[:o.status.Bytes])
	if plain {
		o.complete(nil)
	} else {
		o.complete(o.verdict())
	}
}

func (o *op) wrongType() bool {
	sent, wanted := o.sent, o.buf.Signature
	switch o.tag.plane() {
	case user:
		return o.size > 0 && !sent.Matches(wanted)
	case Service:
		return false
	default:
		return sent != wanted && !(o.comm.hasHook() && o.comm.hook.Agree(sent, wanted))
	}
}

// verdict returns the result of an op whose data has been moved.
func (o *op) verdict() error {
	sent, wanted := o.sent, o.buf.Signature
	if o.kind.sends() || sent == wanted && o.size == o.length {
		return nil
	}
	switch plane := o.tag.plane(); {
	case plane != user && o.wrongType():
		return &SignatureError{o.status.Source, sent}
	case plane != user && o.size > o.length:
		return fault.Truncate.Errorf("%d bytes sent, room for %d", o.size, o.buf.Size)
	case plane != user:
		return nil
	case o.wrongType():
		return fault.Type.Errorf("%v sent, %v expected", sent, wanted)
	case o.size%wanted.Size() != 0 && o.size == o.length:
		return fault.Type.Errorf("%d bytes sent, which is not a whole number of %v", o.size, wanted)
	case o.size > o.length:
		unit := wanted.Size()
		return fault.Truncate.Errorf("%d %v sent, room for %d", (o.size+unit-1)/unit, wanted, o.buf.Size/unit)
	}
	return nil
}

// answer asks for the data of an offered message, now or when the link has room.
func (p *peer) answer(o *op, epoch uint32) {
	switch {
	case epoch != p.Epoch() || p.State() == conn.Drained:
		o.complete(p.Err())
	case p.State() == conn.Draining:
		o.state = opStranded
	default:
		if out := (outgoing{op: o, gen: o.gen}); !p.ready || !p.answerOffer(&out) {
			if out.op != nil {
				o.state = opQueued
			}
			p.queue(out)
		}
	}
}

// answerOffer sends a receive's answer, if the link has room. Once the link has issued a
// ticket, out becomes that: it must go even if the op is aborted, or the transfer would never
// end, and before any later answer, which may be waiting for this transfer to make room.
func (p *peer) answerOffer(out *outgoing) bool {
	o := out.op
	if o.exposed {
		o.transfer.Buf = o.buf.Bytes()[:o.length]
		switch ticket, err := p.link.Recv(&o.transfer, o.key); {
		case err == nil:
			o.lend()
			p.dev.engine.Disarm()
			*out = outgoing{head: netmod.Head{Context: uint64(o.remote), Match: uint64(o.length), Check: ticket, Kind: uint32(packetTicket)}}
			return p.transmitMade(out)
		case errors.Is(err, netmod.ErrBusy):
			return false
		}
		o.exposed = false
	}
	if _, ok := p.link.Reserve(0); !ok {
		return false
	}
	p.commit(packetPull, uint64(o.remote), uint64(o.length), uint64(o.id()), false)
	if o.state = opStreaming; o.length == 0 {
		o.complete(o.verdict())
	}
	return true
}

// store takes the next piece of a pulled message.
func (p *peer) store(id opID, data []byte) bool {
	o := p.findOp(id)
	if o == nil {
		return true
	}
	if o.kind != opRecv || o.state != opStreaming || len(data) > o.length-o.moved {
		return false
	}
	o.buf.Unpack(o.moved, data)
	if o.moved += len(data); o.moved == o.length {
		o.complete(o.verdict())
	}
	return true
}

// refuse turns away a message that came after its communicator had ended.
func (d *Device) refuse(a *arrival, c *Comm) {
	if a.envelope.plane() == user && (c == nil || c.revoked == nil) && !d.closing {
		d.cfg.Logger.Warn("dropped a message for a communicator that is closed here",
			zap.Int32("from world rank", a.peer.Process().Name.Rank), zap.Int64("tag", int64(a.envelope.tag())))
	}
	if a.sender == 0 {
		a.peer.repay(a.cost())
	}
	a.decline(c)
}

// discard drops a stored message.
func (d *Device) discard(msg *message, c *Comm) {
	msg.decline(c)
	d.release(msg)
}

// decline tells the sender of an offer that nobody will receive it.
func (a *arrival) decline(c *Comm) {
	switch p := a.peer; {
	case a.sender == 0 || a.epoch != p.Epoch():
	case c != nil && c.revoked != nil:
		p.tell(packetDecline, uint64(a.sender), uint64(declinedRevoked), 0, "")
	case c != nil && c.skippedHere(a.envelope.tag()):
		p.tell(packetDecline, uint64(a.sender), uint64(declinedSkipped), 0, "")
	case !p.dev.closing: // or the goodbye will say why
		p.tell(packetDecline, uint64(a.sender), uint64(declinedClosed), 0, "")
	}
}
