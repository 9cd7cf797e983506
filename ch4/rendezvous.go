package ch4

import (
	"errors"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// This file is both sides of the rendezvous protocol, whose packets packet.go shows. The
// functions follow in the order of these steps, each with the state in which it leaves its op:
//
//	      sender                           receiver
//	RTS   tryRTS         opAwaitingCTS     acceptRTS, once it is matched
//	CTS                                    tryCTS        opStreaming or opDirect
//	      onCTS          opStreaming
//	      onCTSDirect    opDirect
//	data  sendData       opDone            onData        opDone
//	FIN   transferDone   opDone            transferDone  opDone
//
// In opDirect the link owns the op's buffer, so nothing but transferDone may complete the op.
// A packet may name an op that has been aborted meanwhile, and is then ignored. A function that
// takes a packet reports whether it made sense.

// tryRTS reports whether the link had room.
func (p *peer) tryRTS(o *op, more bool) bool {
	c, kind, key := o.comm, packetRTS, uint64(0)
	o.usesCold, o.direct = true, o.buf.Layout == nil && o.buf.Size > p.maxBody
	if o.direct {
		kind, key = packetRTSDirect, p.link.Expose(o.transferOf(o.buf.Size))
	} else if o.kind == opSend && o.buf.Size <= p.maxBody {
		kind = packetRTSNoCredit
	}
	body, ok := p.link.Reserve(rtsBytes)
	if !ok {
		return false
	}
	putRTS(body, o.buf.Size, o.id(), key)
	p.commit(kind.head(c.contextOf(o.rank, o.tag), uint64(match.Exact(c.me, o.tag)), uint64(o.buf.Signature)), more)
	o.state = opAwaitingCTS
	if o.tag.Offset() == Collective {
		c.dev.armWatchdog()
	}
	return true
}

// acceptRTS asks for the data of the message that a receive has matched, unless a prefetch has.
func (o *op) acceptRTS(h *header) {
	p := h.peer
	o.remote, o.key = h.send, h.key
	o.direct = h.kind == packetRTSDirect && o.buf.Layout == nil && o.length > 0
	switch {
	case h.epoch != p.Epoch() || p.State() == conn.Drained:
		o.complete(p.Err())
	case h.kind == packetRTSNoCredit && p.redirectPrefetch(h, o.id()):
		o.awaitData()
	default:
		p.sendCTS(o)
	}
}

func (p *peer) sendCTS(o *op) {
	if p.State() >= conn.Draining { // no packet may follow a goodbye, whose end fails the op
		o.state = opStopped
		return
	}
	o.state = opQueued
	p.submit(outgoing{opRef: o.ref()})
}

// tryCTS reports whether the link had room. Once the link has issued a receive key, out becomes
// the control packet that carries it. That must go even if the op is aborted, or the transfer would
// never end, and before any later CTS, which may be waiting for this transfer to make room.
func (p *peer) tryCTS(out *outgoing) bool {
	o := out.op
	if o.direct {
		switch key, err := p.link.Recv(o.transferOf(o.length), o.key); {
		case err == nil:
			o.startTransfer()
			p.dev.engine.Disarm()
			*out = outgoing{head: packetCTSDirect.head(uint64(o.remote), uint64(o.length), key)}
			return p.trySend(out, false)
		case errors.Is(err, netmod.ErrBusy):
			return false
		}
		o.direct = false
	}
	_, ok := p.link.Reserve(0)
	if ok {
		p.commit(packetCTS.head(uint64(o.remote), uint64(o.length), uint64(o.id())), false)
		o.awaitData()
	}
	return ok
}

func (o *op) awaitData() {
	o.state = opStreaming
	if o.length == 0 {
		o.complete(o.mismatch())
	}
}

func (p *peer) onCTS(send opID, length uint64, receive opID) bool {
	o := p.findOp(send)
	if o == nil {
		return true
	}
	if !o.kind.sends() || o.state != opAwaitingCTS && o.state != opDirect || length > uint64(o.buf.Size) {
		return false
	}
	o.length, o.remote = int(length), receive
	if o.state == opDirect { // the transfer has failed, and this side is yet to hear of it
		o.earlyCTS = true
	} else {
		p.startStream(o)
	}
	return true
}

func (p *peer) onCTSDirect(send opID, length, key uint64) bool {
	o := p.findOp(send)
	if o == nil {
		p.link.Refuse(key)
		return true
	}
	if o.state != opAwaitingCTS || !o.direct || length == 0 || length > uint64(o.buf.Size) {
		return false
	}
	o.startTransfer()
	p.link.Send(o.transferOf(int(length)), key)
	return true
}

func (p *peer) startStream(o *op) {
	if o.length == 0 {
		o.complete(nil)
		return
	}
	o.state = opStreaming
	p.streams.push(o.ref())
	p.schedule()
}

// sendData sends a few Data packets, and leaves the rest for after the next poll.
func (p *peer) sendData() (happened bool) {
	for budget := tune.DataPacketsPerPoll; budget > 0 && p.streams.len() > 0; happened = true {
		if !p.streams.front().is(opStreaming) {
			p.streams.pop()
			continue
		}
		o := p.streams.front().op
		body, ok := p.link.Reserve(min(o.length-o.moved, p.maxBody))
		if !ok {
			break
		}
		p.packer.Pack(o.buf, body, o.moved)
		p.commit(packetData.head(uint64(o.remote), 0, 0), false)
		budget--
		o.moved += len(body)
		if o.moved == o.length {
			p.streams.pop()
			p.completeSend(o)
		}
	}
	return happened
}

func (p *peer) onData(receive opID, data []byte) bool {
	o := p.findOp(receive)
	if o == nil {
		return true
	}
	if o.kind != opRecv || o.state != opStreaming || len(data) > o.length-o.moved {
		return false
	}
	o.buf.Unpack(o.moved, data)
	o.moved += len(data)
	if o.moved == o.length {
		o.complete(o.mismatch())
	}
	return true
}

// transferOf describes the start of the op's buffer to the link.
func (o *op) transferOf(length int) *netmod.Transfer {
	if o.transfer.Done == nil {
		o.transfer.Done = o.transferDone // which allocates, and so is kept when the op is recycled
	}
	o.transfer.Buf = o.buf.Bytes()[:length]
	return &o.transfer
}

// startTransfer notes that the link has the op's buffer until it calls transferDone.
func (o *op) startTransfer() {
	o.state = opDirect
	o.peer.transfers++
	o.dev.transfers++
}

// transferDone is the op's [netmod.Transfer.Done].
func (o *op) transferDone(err error) {
	p, d := o.peer, o.dev
	p.transfers--
	d.transfers--
	if d.transfers == 0 && d.closing {
		d.engine.Broadcast()
	}
	o.direct = false
	switch {
	case o.err != nil: // it has been aborted meanwhile
		o.complete(o.err)
	case err == nil:
		o.complete(o.mismatch())
	case !errors.Is(err, netmod.ErrUsePackets):
		o.state = opStopped
		if !errors.Is(err, netmod.ErrStopped) {
			p.Fail(err)
		}
	case !o.kind.sends():
		p.sendCTS(o)
	case o.earlyCTS:
		p.startStream(o)
	default:
		o.state = opAwaitingCTS
	}
}

// A declineReason says why nobody will receive a message.
type declineReason uint64

const (
	declinedClosed  declineReason = iota
	declinedRevoked               // the communicator has been
	declinedSkipped               // the receiver has skipped the collective, which is no error of the sender's
)

// decline tells the sender of an RTS that nobody will receive it. c is nil if it has been released.
func (h *header) decline(c *Comm) {
	p, why := h.peer, declinedClosed
	switch {
	case h.kind == packetEager || h.epoch != p.Epoch():
		return
	case c != nil && c.revoked != nil:
		why = declinedRevoked
	case c != nil && c.skippedHere(h.envelope.Tag()):
		why = declinedSkipped
	case p.dev.closing: // the goodbye will say why
		return
	}
	p.sendControl(packetDecline, uint64(h.send), uint64(why), 0, "")
}

func (p *peer) onDecline(send opID, why declineReason) {
	switch o := p.findOp(send); {
	case o == nil:
	case why == declinedSkipped:
		o.abort(nil)
	case why == declinedRevoked:
		o.abort(fault.Revoked)
	default:
		o.abort(conn.ErrClosed)
	}
}
