package ch4

import (
	"context"
	"errors"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/netmod"
)

// A message that fits in a packet, and in the receiver's credit, goes at once:
//
//	eager (envelope, data)  ->
//
// The send is then complete, or soon (see settle.go). Any other message waits for its receive,
// or if it lacks only credit, for room at the receiver (see credit.go):
//
//	offer (envelope, size)  ->
//	                        <-  ticket, and the link moves the buffer; or
//	                        <-  pull, and then
//	data, data, ...         ->
//
// A ticket needs contiguous buffers on both sides. If the link then finds that it
// cannot do it after all, the receiver pulls. Envelopes keep their order because
// every packet queues behind the peer's backlog; data packets need no such order.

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
		return c.recordSend(ctx, kind, buf, dest, tag)
	}
	d := c.dev
	err := ctx.Err()
	d.lock()
	var p *peer
	if err == nil {
		p, err = c.route(dest, tag, false)
	}
	if err == nil && p != nil && kind == opSend && p.completesAtOnce() && p.sendEager(c, buf, dest, tag, d.engine.ShouldBatch()) {
		d.unlock()
		return nil
	}
	more := d.engine.ShouldBatch()
	o := c.startSend(kind, buf, dest, tag, p, err, more)
	if o.state == opSettling && !more {
		d.engine.Poll() // which mostly settles it, and is quicker than a turn among the waiters
	}
	_, err = o.finish(ctx)
	d.unlock()
	return err
}

// Isend starts a Send.
func (c *Comm) Isend(buf datatype.Buffer, dest int, tag Tag) Request {
	return c.isend(opSend, buf, dest, tag, false)
}

// Issend starts an Ssend.
func (c *Comm) Issend(buf datatype.Buffer, dest int, tag Tag) Request {
	return c.isend(opSsend, buf, dest, tag, false)
}

// IsendAhead is Isend for a message that another will probably follow. Even the first of
// a burst may then wait for the next poll, to share its packet.
func (c *Comm) IsendAhead(buf datatype.Buffer, dest int, tag Tag) Request {
	return c.isend(opSend, buf, dest, tag, true)
}

func (c *Comm) isend(kind opKind, buf datatype.Buffer, dest int, tag Tag, more bool) Request {
	if trace.On() {
		c.recordStart(kind, buf, dest, tag)
	}
	d := c.dev
	d.lock()
	p, err := c.route(dest, tag, false)
	// The first send since a poll goes at once. The rest of a burst may share a packet.
	if p != nil {
		more, p.burst = more || p.burst == d.engine.Polls(), d.engine.Polls()
	}
	var o *op
	if err == nil && p != nil && kind == opSend && p.completesAtOnce() && p.sendEager(c, buf, dest, tag, more) {
		o = c.takeOp(kind, dest, tag)
		o.state, o.peer, o.buf = opDone, p, buf
	} else {
		o = c.startSend(kind, buf, dest, tag, p, err, more)
	}
	r := o.request()
	d.unlock()
	return r
}

// Sendrecv sends and receives at once. If either fails, the other is ended too.
func (c *Comm) Sendrecv(ctx context.Context, out datatype.Buffer, dest int, sendTag Tag, in datatype.Buffer, source int, recvTag Tag) (Status, error) {
	if trace.Wanted(ctx) {
		return c.recordSendrecv(ctx, out, dest, sendTag, in, source, recvTag)
	}
	d := c.dev
	err := ctx.Err()
	d.lock()
	defer d.unlock()
	var to, from *peer
	if err == nil {
		to, err = c.route(dest, sendTag, false)
	}
	if err != nil {
		return c.startSend(opSend, out, dest, sendTag, to, err, false).collect()
	}
	if from, err = c.route(source, recvTag, true); err != nil {
		return c.startRecv(opRecv, in, source, recvTag, from, err).collect()
	}
	// No poll comes between the two, so sending first loses nothing and gets the data moving.
	send := c.startSend(opSend, out, dest, sendTag, to, nil, false)
	if send.state == opDone && send.err != nil {
		return send.collect()
	}
	recv := c.startRecv(opRecv, in, source, recvTag, from, nil)
	recv.waiter = &d.nobody // it is part of a blocking call, and no leak
	_, err = send.finish(ctx)
	if err != nil && recv.state == opPosted {
		recv.abort(err)
	}
	status, recvErr := recv.finish(ctx)
	if err == nil {
		err = recvErr
	}
	return status, err
}

// startSend takes the results of route. An op that cannot start is returned completed.
func (c *Comm) startSend(kind opKind, buf datatype.Buffer, dest int, tag Tag, p *peer, err error, more bool) *op {
	o := c.newOp(kind, dest, tag)
	if p != nil {
		o.dependOn(p)
		if err == nil {
			err = p.Leaving()
		}
	}
	if p == nil || err != nil {
		o.complete(err)
		return o
	}
	o.buf = buf
	if p.ready && buf.Size <= p.maxBody && p.credit < buf.Size+messageOverhead {
		o.state = opQueued
		c.dev.engine.Poll() // more credit has probably arrived
		if o.state == opDone {
			return o
		}
	}
	if !p.ready || !p.transmit(o, more) {
		p.queueOp(o)
	}
	return o
}

func (p *peer) fitsEager(size int) bool { return size <= p.maxBody && size+messageOverhead <= p.credit }

// sendEager sends a message in one packet, if that fits and the link has room. With more,
// the link may hold it back until the next poll.
func (p *peer) sendEager(c *Comm, buf datatype.Buffer, dest int, tag Tag, more bool) bool {
	if !p.fitsEager(buf.Size) {
		return false
	}
	h := p.head(packetEager, c.contextOf(dest, tag), uint64(exactEnvelope(c.me, tag)), uint64(buf.Signature))
	if p.shortcut != nil && buf.Layout == nil && p.shortcut.Put(h, buf.Bytes()) { // in place of Reserve and commit
		p.owed = 0
		p.sent++
	} else {
		body, ok := p.link.Reserve(buf.Size)
		if !ok {
			return false
		}
		buf.Pack(body, 0)
		p.commit(packetEager, h.Context, h.Match, h.Check, more)
	}
	p.credit -= buf.Size + messageOverhead
	return true
}

// transmit sends a message's first packet, if the link has room.
func (p *peer) transmit(o *op, more bool) bool {
	c := o.comm
	if o.kind == opSend && p.fitsEager(o.buf.Size) {
		sent := p.sendEager(c, o.buf, o.rank, o.tag, more)
		if sent {
			p.completeSend(o)
		}
		return sent
	}
	kind, key := packetOffer, uint64(0)
	if o.kind == opSend && o.buf.Size <= p.maxBody {
		kind = packetSmall
	}
	o.unusual = true
	if o.exposed = o.buf.Layout == nil && o.buf.Size > p.maxBody; o.exposed {
		o.transfer.Buf = o.buf.Bytes()
		kind, key = packetExposed, p.link.Expose(&o.transfer)
	}
	body, ok := p.link.Reserve(offerBytes)
	if !ok {
		return false
	}
	wire.PutUint64(body, uint64(o.buf.Size))
	wire.PutUint64(body[8:], uint64(o.id()))
	wire.PutUint64(body[16:], key)
	p.commit(kind, c.contextOf(o.rank, o.tag), uint64(exactEnvelope(c.me, o.tag)), uint64(o.buf.Signature), more)
	if o.state = opOffered; o.tag.plane() == Collective {
		c.dev.armWatchdog()
	}
	return true
}

// ticketed hands the buffer of a send to the link.
func (p *peer) ticketed(id opID, length, ticket uint64) bool {
	o := p.findOp(id)
	if o == nil {
		p.link.Refuse(ticket)
		return true
	}
	if o.state != opOffered || !o.exposed || length == 0 || length > uint64(o.buf.Size) {
		return false
	}
	o.transfer.Buf = o.buf.Bytes()[:length]
	o.lend()
	p.link.Send(&o.transfer, ticket)
	return true
}

// lend notes that the link has the op's buffer until it calls transferDone.
func (o *op) lend() {
	o.state = opMoving
	o.peer.transfers++
	o.dev.transfers++
}

func (o *op) transferDone(err error) {
	p, d := o.peer, o.dev
	p.transfers--
	if d.transfers--; d.transfers == 0 && d.closing {
		d.engine.Broadcast()
	}
	switch {
	case o.err != nil: // aborted meanwhile
		o.complete(o.err)
	case err == nil:
		o.complete(o.verdict())
	case !errors.Is(err, netmod.ErrUsePackets):
		o.state = opStranded
		if !errors.Is(err, netmod.ErrStopped) {
			p.Fail(err)
		}
	case !o.kind.sends():
		o.exposed = false
		p.answer(o, p.Epoch())
	case o.restream:
		p.startStream(o)
	default:
		o.state, o.exposed = opOffered, false
	}
}

// pulled starts to send a message's data in packets.
func (p *peer) pulled(id opID, length uint64, receive opID) bool {
	o := p.findOp(id)
	if o == nil {
		return true
	}
	if !o.kind.sends() || o.state != opOffered && o.state != opMoving || length > uint64(o.buf.Size) {
		return false
	}
	o.length, o.remote = int(length), receive
	if o.state == opMoving {
		o.restream = true
	} else {
		p.startStream(o)
	}
	return true
}

// An opRef names an op in a queue, which may have ended and been recycled since.
type opRef struct {
	op  *op
	gen uint64
}

func (p *peer) startStream(o *op) {
	if o.length == 0 {
		o.complete(nil)
		return
	}
	o.state = opStreaming
	p.streams.push(opRef{o, o.gen})
	p.attend()
}

// stream sends a few data packets, and leaves the rest for after the next poll, so
// that an exchange is packed and unpacked in step.
func (p *peer) stream() (happened bool) {
	const packetsPerPoll = 4
	for budget := packetsPerPoll; budget > 0 && p.streams.len() > 0; happened = true {
		o := p.streams.front().op
		if o.gen != p.streams.front().gen || o.state != opStreaming {
			p.streams.pop()
			continue
		}
		body, ok := p.link.Reserve(min(o.length-o.moved, p.maxBody))
		if !ok {
			break
		}
		p.packer.Pack(o.buf, body, o.moved)
		p.commit(packetData, uint64(o.remote), 0, 0, false)
		budget--
		if o.moved += len(body); o.moved == o.length {
			p.streams.pop()
			p.completeSend(o)
		}
	}
	return happened
}

// A declineReason says why nobody will receive a message.
type declineReason uint64

const (
	declinedClosed declineReason = iota
	declinedRevoked
	declinedSkipped
)

// declined ends a send that nobody will receive.
func (p *peer) declined(id opID, why declineReason) {
	switch o := p.findOp(id); {
	case o == nil:
	case why == declinedSkipped:
		o.abort(nil)
	case why == declinedRevoked:
		o.abort(fault.Revoked)
	default:
		o.abort(conn.ErrClosed)
	}
}
