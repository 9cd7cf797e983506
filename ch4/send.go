package ch4

import (
	"context"

	"github.com/methane/methane/ch4/credit"
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
)

// Every send, blocking or not, goes through startSend, and takes one of three paths:
//
//	fast path    an eager message that goes at once and is then beyond loss, as on shared memory.
//	             The send is complete, and needs no op.
//	eager        the same packet, with an op that waits for a link, for room on it, or for it to
//	             transmit the packet (peer.go).
//	rendezvous   an RTS, for a message that is long, synchronous or short of credit. The op waits
//	             for the receiver (rendezvous.go).
//
// Whether an op is eager is decided when its turn on the link comes. A sender never waits for
// credit, since a later message may be the one that the receiver wants. packet.go shows the packets.

// Send returns when buf may be reused. If ctx ends first, c is revoked.
func (c *Comm) Send(ctx context.Context, buf datatype.Buffer, dest int, tag Tag) error {
	return c.send(ctx, opSend, buf, dest, tag)
}

// Ssend is like Send, but returns only after a receive has matched the message.
func (c *Comm) Ssend(ctx context.Context, buf datatype.Buffer, dest int, tag Tag) error {
	return c.send(ctx, opSsend, buf, dest, tag)
}

func (c *Comm) send(ctx context.Context, kind opKind, buf datatype.Buffer, dest int, tag Tag) error {
	if trace.Wanted(ctx) {
		defer trace.Begin(c.call(blockingNames[kind], dest, tag, buf.Size)).End()
	}
	d := c.dev
	err := ctx.Err()
	d.lock()
	when := sendNow
	if d.engine.ShouldBatch() {
		when = sendBatched
	}
	if err != nil {
		err = c.describe(kind, dest, tag, nil, err)
	} else if o := c.startSend(kind, buf, dest, tag, when); o != nil {
		if o.state == opTransmitting && when == sendNow {
			d.engine.Poll() // which mostly completes it, and is quicker than a turn among the waiters
		}
		_, err = o.finish(ctx)
	}
	d.unlock()
	return err
}

// Isend starts a Send.
func (c *Comm) Isend(buf datatype.Buffer, dest int, tag Tag) Request {
	return c.isend(opSend, buf, dest, tag, sendFirstNow)
}

// Issend starts an Ssend.
func (c *Comm) Issend(buf datatype.Buffer, dest int, tag Tag) Request {
	return c.isend(opSsend, buf, dest, tag, sendFirstNow)
}

// IsendAhead is Isend for a message that another will probably follow. Even the first of
// a burst may then wait for the next poll, to share its packet.
func (c *Comm) IsendAhead(buf datatype.Buffer, dest int, tag Tag) Request {
	return c.isend(opSend, buf, dest, tag, sendBatched)
}

// IsendOrDone is Isend, but returns the zero request for a send that is complete at once.
func (c *Comm) IsendOrDone(buf datatype.Buffer, dest int, tag Tag) (r Request) {
	if trace.On() {
		return c.Isend(buf, dest, tag)
	}
	c.dev.lock()
	if o := c.startSend(opSend, buf, dest, tag, sendFirstNow); o != nil {
		r = o.leave()
	}
	c.dev.unlock()
	return r
}

func (c *Comm) isend(kind opKind, buf datatype.Buffer, dest int, tag Tag, when batching) Request {
	if trace.On() {
		trace.Mark(c.call(startingNames[kind], dest, tag, buf.Size))
	}
	c.dev.lock()
	o := c.startSend(kind, buf, dest, tag, when)
	if o == nil {
		o = c.completedSend(buf, dest, tag)
	}
	r := o.leave()
	c.dev.unlock()
	return r
}

// Sendrecv sends and receives at once. If either fails, the other is ended too.
func (c *Comm) Sendrecv(ctx context.Context, out datatype.Buffer, dest int, sendTag Tag,
	in datatype.Buffer, source int, recvTag Tag) (status Status, err error) {
	if trace.Wanted(ctx) {
		span := trace.Begin(c.call("Sendrecv", source, recvTag, out.Size))
		defer endMatch(span, true, &status, &err)
	}
	err = ctx.Err()
	c.dev.lock()
	defer c.dev.unlock()
	var to *peer
	if err == nil {
		to, err = c.route(dest, sendTag, false)
	}
	if err != nil && to == nil { // if the peer has gone, startSend says what follows from that
		return Status{}, c.describe(opSend, dest, sendTag, nil, err)
	}
	from, err := c.route(source, recvTag, true)
	if err != nil {
		return nullStatus, c.describe(opRecv, source, recvTag, from, err)
	}
	// No poll comes between the two, so sending first loses nothing and gets the data moving.
	send := c.startSend(opSend, out, dest, sendTag, sendNow)
	if send != nil && send.state == opDone && send.err != nil {
		return send.collect()
	}
	recv := c.startRecv(opRecv, in, source, recvTag, from, nil)
	if send != nil {
		recv.waiter = &c.dev.nobody // it is part of a blocking call, and no leak
		_, err = send.finish(ctx)
	}
	if err != nil && recv.state == opPosted {
		recv.abort(err)
	}
	status, recvErr := recv.finish(ctx)
	if err == nil {
		err = recvErr
	}
	return status, err
}

// A batching says whether a link may hold a send's packet back until the next poll, so that
// those that follow can go with it.
type batching uint8

const (
	sendNow      batching = iota
	sendFirstNow          // if it is the first nonblocking send to its peer since a poll
	sendBatched
)

// startSend returns nil if the send has taken the fast path. One that cannot start gets an op
// that has completed with the error, or that soon will if the peer is leaving.
func (c *Comm) startSend(kind opKind, buf datatype.Buffer, dest int, tag Tag, when batching) *op {
	p, err := c.route(dest, tag, false)
	if p == nil {
		return c.newOp(kind, dest, tag).complete(err)
	}
	more := when == sendBatched
	if when != sendNow {
		more = more || p.lastIsend == c.dev.engine.Polls()
		p.lastIsend = c.dev.engine.Polls()
	}
	inPackets := buf.Layout != nil || buf.Size <= p.maxBody || p.prefersPackets(buf.Size)
	if err == nil && kind == opSend && p.ready && p.buffered == nil && inPackets && p.tryEager(c, buf, dest, tag, more) {
		return nil
	}
	o := c.newOp(kind, dest, tag)
	if !inPackets {
		o.cold().direct = true
	}
	o.dependOn(p)
	if err != nil {
		return o.complete(err)
	}
	o.buf, o.state = buf, opQueued
	if p.Leaving() {
		return o // to fail in peer.Gone, unless the last packets bring a better reason, such as a revocation
	}
	if p.ready && buf.Size <= p.maxBody && p.credit < credit.Cost(buf.Size) {
		c.dev.engine.Poll() // more credit has probably arrived
	}
	if o.state == opQueued && (!p.ready || !p.tryStartMessage(o, more)) {
		p.enqueue(outgoing{Request: o.request()})
	}
	return o
}

// completedSend returns an op for a send that took the fast path, and needs a request all the same.
func (c *Comm) completedSend(buf datatype.Buffer, dest int, tag Tag) *op {
	o := c.takeOp(opSend, dest, tag)
	o.state, o.buf = opDone, buf
	return o
}

// trySend reports whether the entry is done with. It is not if the link has no room.
func (p *peer) trySend(out *outgoing, more bool) bool {
	switch {
	case out.op == nil:
		body, ok := p.link.Reserve(len(out.body))
		if ok {
			copy(body, out.body)
			p.commit(out.head, false)
		}
		return ok
	case !out.is(opQueued): // it has been aborted
		return true
	case out.op.kind.sends():
		return p.tryStartMessage(out.op, more)
	default:
		return p.tryCTS(out)
	}
}

// tryStartMessage sends an op's eager packet or its RTS, and reports whether the link had room.
func (p *peer) tryStartMessage(o *op, more bool) bool {
	if o.kind != opSend || !p.fitsEager(o.buf.Size) {
		return p.tryRTS(o, more)
	}
	sent := p.tryEager(o.comm, o.buf, o.rank, o.tag, more)
	if sent {
		p.completeSend(o)
	}
	return sent
}

func (p *peer) fitsEager(size int) bool { return size <= p.maxBody && credit.Cost(size) <= p.credit }

// tryEager sends a message without a handshake, if it fits and the link has room.
func (p *peer) tryEager(c *Comm, buf datatype.Buffer, dest int, tag Tag, more bool) bool {
	context := c.contextOf(c.memberAt(dest, tag))
	h := packetEager.head(context, uint64(match.Exact(c.me, tag)), uint64(buf.Signature))
	isShort := buf.Size < tune.PackNonTemporalMin
	switch {
	case buf.Size > tune.MinLongEager && p.fastPath != nil && p.tryLongEager(h, buf):
		return true
	case !p.fitsEager(buf.Size):
		return false
	case isShort && p.fastPath != nil && buf.Layout == nil && p.fastPath.Put(p.withCredit(h), buf.Bytes()):
		p.countSent()
	default:
		body, ok := p.link.Reserve(buf.Size)
		if !ok {
			return false
		}
		p.pack(buf, body, 0)
		p.commit(h, more)
	}
	p.credit -= credit.Cost(buf.Size)
	return true
}

// pack fills the body of a packet. Only on shared memory may another core's cache have that.
func (p *peer) pack(buf datatype.Buffer, body []byte, offset int) {
	if p.fastPath != nil && !p.fastPath.IsWarm() {
		p.packer.Pack(buf, body, offset)
	} else {
		buf.Pack(body, offset)
	}
}

// completeSend follows the commit of a send's last packet.
func (p *peer) completeSend(o *op) {
	if p.buffered == nil || p.buffered.Transmitted() == p.sent {
		o.complete(nil)
		return
	}
	o.state = opTransmitting
	o.sequence = p.sent
	p.transmitting.Push(o.request())
	p.schedule()
}

func (p *peer) completeTransmitted() (happened bool) {
	if p.transmitting.Len() == 0 {
		return false
	}
	for transmitted := p.buffered.Transmitted(); p.transmitting.Len() > 0; {
		if r := *p.transmitting.Front(); r.is(opTransmitting) {
			if r.op.sequence > transmitted {
				break
			}
			r.op.complete(nil)
		}
		p.transmitting.Pop()
		happened = true
	}
	return happened
}
