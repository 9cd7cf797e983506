package ch4

import (
	"context"
	"errors"
	"fmt"

	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
)

// A receive meets its message in one of three ways:
//
//	unexpected   the message came first, and startRecv finds it (unexpected.go).
//	posted       the receive came first, and arrive finds it during a poll.
//	fast path    on shared memory, a receive that is next in line reads its sender's ring for a
//	             moment. If the next packet is its whole message, it copies that out, with no poll
//	             and no matching, which together take longer than a small message's trip.
//
// The first two end in op.receive, which copies eager data or answers an RTS (rendezvous.go).
// A probe is a receive that stops short of that.

// Recv returns when a message is in buf. If ctx ends before one matches, nothing is
// lost; if a matched message then stalls, c is revoked.
func (c *Comm) Recv(ctx context.Context, buf datatype.Buffer, source int, tag Tag) (status Status, err error) {
	if trace.Wanted(ctx) {
		defer endMatch(trace.Begin(c.call("Recv", source, tag, 0)), true, &status, &err)
	}
	d := c.dev
	err = ctx.Err()
	d.lock()
	var p *peer
	if err == nil {
		p, err = c.route(source, tag, true)
	}
	if err == nil && c.isFirstInLine(p, tag) {
		if n := p.recvNext(c.id, match.Exact(c.memberAt(source, tag), tag), buf, true); n >= 0 {
			d.unlock()
			return Status{source, tag, n, buf.Signature}, nil
		}
	}
	status, err = c.startRecv(opRecv, buf, source, tag, p, err).finish(ctx)
	d.unlock()
	return status, err
}

func (c *Comm) isFirstInLine(p *peer, tag Tag) bool {
	return p != nil && tag >= 0 && c.posted.Len()|c.unexpected.Len() == 0
}

// RecvIfNext is the fast path of Recv alone, for a caller that has a slower way for a message that
// does not fit in buf.
func (c *Comm) RecvIfNext(ctx context.Context, buf datatype.Buffer, source int, tag Tag) (_ Status, ok bool) {
	if trace.Wanted(ctx) || ctx.Err() != nil {
		return Status{}, false
	}
	c.dev.lock()
	defer c.dev.unlock()
	p, err := c.route(source, tag, true)
	if err != nil || !c.isFirstInLine(p, tag) {
		return Status{}, false
	}
	buf.Size = min(buf.Size, p.maxBody)
	n := p.recvNext(c.id, match.Exact(c.memberAt(source, tag), tag), buf, true)
	return Status{source, tag, n, buf.Signature}, n >= 0
}

// Irecv starts a Recv.
func (c *Comm) Irecv(buf datatype.Buffer, source int, tag Tag) Request {
	if trace.On() {
		trace.Mark(c.call("Irecv", source, tag, buf.Size))
	}
	d := c.dev
	d.lock()
	p, err := c.route(source, tag, true)
	r := c.startRecv(opRecv, buf, source, tag, p, err).leave()
	d.unlock()
	return r
}

// recvNext is the fast path. It returns the length of the message that it has put in buf, or -1.
// The caller vouches that no other receive, and no other message, comes first.
func (p *peer) recvNext(context uint64, e match.Envelope, buf datatype.Buffer, mayWait bool) int {
	d := p.dev
	// The poll can be left out only if no other goroutine, transfer or backlog depends on it.
	if p.fastPath == nil || buf.Size > p.maxBody || !e.IsExact() ||
		!d.engine.MaySkipPoll() || d.transfers|d.scheduled.Len() != 0 {
		return -1
	}
	pauses := 0
	if mayWait {
		pauses = d.engine.Pauses()
	}
	h, body, ok := p.fastPath.Peek(pauses)
	if !ok || packetKind(h.Kind) != packetEager || h.Context != context || match.Envelope(h.Match) != e {
		return -1
	}
	if datatype.Signature(h.Check) != buf.Signature && !takesAnyType(buf, e) || len(body) > buf.Size {
		return -1
	}
	buf.Unpack(0, body)
	p.fastPath.Skip(len(body))
	p.countReceived(h)
	if p.account.Consume(len(body)) {
		p.returnCredit()
	}
	d.engine.SkippedPoll()
	return len(body)
}

// recvFast completes the op by the fast path, if it is a posted receive that is next in line.
func (o *op) recvFast(mayWait bool) bool {
	c := o.comm
	if o.state != opPosted || o.kind != opRecv || o.usesCold || o.peer == nil || o.peer.fastPath == nil ||
		!o.pattern.IsExact() || !c.dev.engine.MaySkipPoll() || !c.posted.IsNext(o.pattern, o.sequence) {
		return false
	}
	n := o.peer.recvNext(c.id, o.pattern, o.buf, mayWait)
	if n < 0 {
		return false
	}
	c.posted.Remove(o.sequence)
	o.status = Status{o.rank, o.tag, n, o.buf.Signature}
	o.complete(nil)
	return true
}

// startRecv starts a receive or a probe, given the results of route. An op that
// cannot start is returned completed.
func (c *Comm) startRecv(kind opKind, buf datatype.Buffer, source int, tag Tag, p *peer, err error) *op {
	o := c.addPending(c.takeOp(kind, source, tag)) // newOp, which is too long to be inlined
	if p != nil {
		o.dependOn(p)
	}
	if err != nil || source == ProcNull {
		o.status = nullStatus
		return o.complete(err)
	}
	if p != nil {
		source = c.memberAt(source, tag)
	}
	o.buf = buf
	o.pattern = match.Pattern(source, tag)
	if c.unexpected.Len() > 0 && c.matchUnexpected(o) {
		return o
	}
	if p == nil || !p.ready || p.GoneFor(0) || c.anyClosed || c.anySkipped {
		if err := c.checkSenders(o); err != nil {
			return o.complete(err)
		}
	}
	o.state = opPosted
	o.sequence = c.posted.Add(o.pattern, o)
	if !c.dev.watchdog.armed {
		o.startWatchdog()
	}
	return o
}

// matchUnexpected gives a receive or a probe the oldest message that it matches, if there is one.
func (c *Comm) matchUnexpected(o *op) bool {
	e := c.unexpected.Find(o.pattern)
	switch {
	case e == nil:
		return false
	case o.kind == opProbe:
		h := headerOf(e)
		o.observe(&h)
		o.complete(nil)
	case o.kind == opMprobe:
		o.claim(c.takeUnexpected(e))
	default:
		o.receiveStored(c.takeUnexpected(e))
	}
	return true
}

func (o *op) receiveStored(msg *message) {
	o.receive(&msg.header, msg.data)
	o.dev.store.release(msg)
}

// arrive matches a message whose eager packet or RTS has come.
func (d *Device) arrive(context uint64, h *header, data []byte) {
	c := d.comms.find(context)
	switch {
	case h.envelope.Offset() >= contextOffsets || !h.envelope.IsExact():
		h.peer.Fail(fmt.Errorf("malformed envelope %#x", h.envelope))
		return
	case c == nil:
		d.refuse(h, nil)
		return
	case !c.couldSend(h.peer, h.envelope):
		c.rejectForged(*h)
		return
	}
	o := c.posted.Take(h.envelope)
	for ; o != nil && o.kind == opProbe; o = c.posted.Take(h.envelope) {
		o.observe(h)
		o.complete(nil)
	}
	switch {
	case o != nil && o.kind == opRecv:
		o.receive(h, data)
		if h.kind.isEager() && h.peer.account.Consume(h.size) {
			h.peer.returnCredit()
		}
	case o != nil:
		o.claim(d.store.add(h, data))
	case c.err != nil && c.refuses(h.envelope.Offset()) != nil,
		c.anySkipped && c.skippedHere(h.envelope.Tag()):
		d.refuse(h, c)
	default:
		c.addUnexpected(h, data)
	}
}

// observe makes the op's status describe the message that it has matched.
func (o *op) observe(h *header) {
	o.status = Status{h.envelope.Source(), h.envelope.Tag(), h.size, h.signature}
	if h.envelope.Offset() == user {
		o.status.Source -= o.comm.remote.Start
	}
	if o.peer == nil {
		o.dependOn(h.peer)
	}
}

// takesAnyType reports whether a receive need not look at a message's type, as none in C does.
func takesAnyType(buf datatype.Buffer, e match.Envelope) bool {
	return buf.Signature == datatype.Any && e.Offset() == user
}

// receive gives the op the message that it has matched.
func (o *op) receive(h *header, data []byte) {
	o.observe(h)
	if o.usesCold && o.provide != nil {
		o.buf = o.provide(o.status)
	}
	if takesAnyType(o.buf, h.envelope) {
		o.status.Signature = datatype.Any
	}
	if h.kind == packetEager && o.status.Signature == o.buf.Signature && h.size <= o.buf.Size {
		o.buf.Unpack(0, data)
		o.complete(nil)
		return
	}
	mismatch := o.fit(h)
	switch h.kind {
	case packetEager:
		o.buf.Unpack(0, data[:o.status.Bytes])
		o.complete(mismatch)
	case packetLongEager:
		o.acceptLongEager(h, data, mismatch)
	default:
		o.acceptRTS(h, data, mismatch)
	}
}

// fit makes the status say how much of a message is to be stored, and returns an error if the message
// does not suit the buffer. One that is too long is cut short. Of one of the wrong type, nothing is stored.
func (o *op) fit(h *header) error {
	sent := h.signature
	wanted := o.buf.Signature
	room := o.buf.Size
	offset := o.tag.Offset()
	o.status.Bytes = min(h.size, room)
	if offset != user {
		differs := sent != wanted && offset != Service
		if differs && (!o.comm.hasHook() || !o.comm.hook.Agree(sent, wanted)) {
			o.status.Bytes = 0
			return &SignatureError{o.status.Source, sent}
		}
		if h.size > room {
			return fault.Truncate.Errorf("%d bytes sent, room for %d", h.size, room)
		}
		return nil
	}
	o.status.Signature = wanted
	switch unit := wanted.Size(); {
	case h.size > 0 && !sent.Matches(wanted):
		o.status.Bytes = 0
		return fault.Type.Errorf("%v sent, %v expected", sent, wanted)
	case h.size > room:
		return fault.Truncate.Errorf("%d %v sent, room for %d", (h.size+unit-1)/unit, wanted, room/unit)
	case sent != wanted && h.size%unit != 0:
		return fault.Type.Errorf("%d bytes sent, which is not a whole number of %v", h.size, wanted)
	}
	return nil
}

// A probe is matched as a receive is, but has no buffer. A plain one leaves its message
// for others. A matched one takes it, and becomes its receive when the program provides a buffer.

// A Message is one that Mprobe has taken out of the matcher, for one later receive.
type Message Request

// Probe waits until a matching message could be received.
func (c *Comm) Probe(ctx context.Context, source int, tag Tag) (Status, error) {
	_, status, err := c.probe(ctx, opProbe, source, tag)
	return status, err
}

// TryProbe is Probe without the wait.
func (c *Comm) TryProbe(source int, tag Tag) (Status, bool, error) {
	_, status, found, err := c.try(opProbe, source, tag)
	return status, found, err
}

// Mprobe is like Probe, but no other receive can match the message afterwards.
func (c *Comm) Mprobe(ctx context.Context, source int, tag Tag) (Message, Status, error) {
	return c.probe(ctx, opMprobe, source, tag)
}

// TryMprobe is Mprobe without the wait.
func (c *Comm) TryMprobe(source int, tag Tag) (Message, Status, bool, error) {
	return c.try(opMprobe, source, tag)
}

func (c *Comm) probe(ctx context.Context, kind opKind,
	source int, tag Tag) (_ Message, status Status, err error) {
	if trace.Wanted(ctx) {
		span := trace.Begin(c.call(blockingNames[kind], source, tag, 0))
		defer endMatch(span, kind == opMprobe, &status, &err)
	}
	c.dev.lock()
	defer c.dev.unlock()
	o := c.startProbe(kind, source, tag, ctx.Err())
	if o.state == opPosted {
		if err := o.wait(ctx); err != nil {
			o.abort(err)
		}
	}
	return o.probed()
}

func (c *Comm) startProbe(kind opKind, source int, tag Tag, err error) *op {
	var p *peer
	if err == nil {
		p, err = c.route(source, tag, true)
	}
	return c.startRecv(kind, datatype.Buffer{}, source, tag, p, err)
}

func (c *Comm) try(kind opKind, source int, tag Tag) (Message, Status, bool, error) {
	d := c.dev
	d.lock()
	defer d.unlock()
	o := c.startProbe(kind, source, tag, nil)
	if o.state == opPosted {
		d.engine.Poll()
	}
	if o.state != opPosted {
		msg, status, err := o.probed()
		return msg, status, err == nil, err
	}
	// A program that keeps trying is waiting, though no op of its own grows old.
	c.tries++
	if d.quiet != nil && d.quiet.NoMessages { // C has answered others
		c.tries += uint(tune.QuietTests)
	}
	if c.tries >= uint(tune.ProbesPerQuery) {
		c.tries = 0
		o.querySenders()
	}
	o.abort(nil)
	_, _ = o.collect()
	d.engine.Relax(false)
	return Message{}, Status{}, false, nil
}

// claim keeps the message that a matched probe has found, for the receive to come.
func (o *op) claim(msg *message) {
	o.observe(&msg.header)
	o.state = opClaimed
	o.cold().message = msg
	if o.waiter != nil {
		o.dev.engine.Wake(o.waiter)
	}
}

// receiveClaimed turns a matched probe into a receive.
func (o *op) receiveClaimed(buf datatype.Buffer) Request {
	o.kind = opRecv
	if o.state == opClaimed {
		o.state, o.buf = opRunning, buf
		o.receiveStored(o.message)
	}
	return o.leave()
}

// probed returns the result of a probe that is no longer posted.
func (o *op) probed() (Message, Status, error) {
	if o.state == opClaimed {
		o.dev.store.holdClaimed(o.message)
	}
	if o.kind == opMprobe && o.err == nil { // from ProcNull, the op is done and the message empty
		return Message(o.request()), o.status, nil
	}
	status, err := o.collect()
	return Message{}, status, err
}

// Irecv starts to receive the message, and zeroes m.
func (m *Message) Irecv(buf datatype.Buffer) Request {
	o, gen := m.op, m.gen
	*m = Message{}
	if o == nil {
		return Failed(errStaleMessage)
	}
	o.dev.lock()
	defer o.dev.unlock()
	if o.gen != gen || o.kind != opMprobe {
		return Failed(errStaleMessage)
	}
	return o.receiveClaimed(buf)
}

// Recv receives the message as [Comm.Recv] would, and zeroes m.
func (m *Message) Recv(ctx context.Context, buf datatype.Buffer) (Status, error) {
	r := m.Irecv(buf)
	return r.Finish(ctx)
}

// IrecvAny starts a receive whose buffer is made to measure when a message matches.
// provide runs with the device locked, on any goroutine.
func (c *Comm) IrecvAny(provide func(Status) datatype.Buffer, source int, tag Tag) Request {
	if trace.On() {
		trace.Mark(c.call("Irecv", source, tag, 0))
	}
	c.dev.lock()
	defer c.dev.unlock()
	o := c.startProbe(opMprobe, source, tag, nil)
	o.cold().provide = provide
	if e, failed := errors.AsType[*OpError](o.err); failed {
		e.Op = opNames[opRecv]
	}
	return o.receiveClaimed(datatype.Buffer{})
}

var errStaleMessage = fault.Request.Errorf("the message has already been received")
