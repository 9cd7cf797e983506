package ch4

import (
	"errors"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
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
// A function that takes a packet reports whether it made sense.

// A rendezvous is an op's part in this protocol.
type rendezvous struct {
	length   int    // of the data to move
	moved    int    // so far, in packets
	remote   opID   // the other side
	key      uint64 // of the sender's buffer
	direct   bool   // the link is to move the data, with no packets
	earlyCTS bool   // the receiver asked for packets while the link still had the buffer
	mismatch error  // what a receive ends with, once it has its data
}

// tryRTS reports whether the link had room.
func (p *peer) tryRTS(o *op, more bool) bool {
	c := o.comm
	kind := packetRTS
	key := uint64(0)
	o.cold().direct = o.direct && o.buf.Size > p.maxBody // there may have been no link when it was chosen
	if o.direct {
		kind = packetRTSDirect
		key = p.link.Expose(o.transferOf(o.buf.Size))
	} else if o.kind == opSend && o.buf.Size <= p.maxBody {
		kind = packetRTSNoCredit
	}
	withData := 0
	if o.kind == opSsend && o.buf.Size <= tune.MaxDataInRTS {
		withData = o.buf.Size
	}
	body, ok := p.link.Reserve(rtsBytes + withData)
	if !ok {
		return false
	}
	putRTS(body, o.buf.Size, o.id(), key)
	o.buf.Pack(body[rtsBytes:], 0)
	envelope := match.Exact(c.me, o.tag)
	p.commit(kind.head(c.contextOf(o.member()), uint64(envelope), uint64(o.buf.Signature)), more)
	o.state = opAwaitingCTS
	if o.tag.Offset() == Collective {
		c.dev.watchdog.arm()
	}
	return true
}

// acceptRTS asks for the data of the message that a receive has matched, unless a prefetch has,
// or the RTS has brought it along.
func (o *op) acceptRTS(h *header, data []byte, mismatch error) {
	p := h.peer
	if len(data) > 0 && p.State() < conn.Flushing {
		p.sendControl(packetCTS, uint64(h.send), 0, 0, "")
		o.buf.Unpack(0, data[:o.status.Bytes])
		o.complete(mismatch)
		return
	}
	o.cold().mismatch = mismatch
	o.length = o.status.Bytes
	o.remote = h.send
	o.key = h.key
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
	p.submit(outgoing{Request: o.request()})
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
	o.peer.carry(o.buf, o.length)
	if o.length == 0 {
		o.complete(o.mismatch)
	}
}

func (o *op) onCTS(length uint64, receive opID) bool {
	if !o.kind.sends() || o.state != opAwaitingCTS && o.state != opDirect || length > uint64(o.buf.Size) {
		return false
	}
	o.length = int(length)
	o.remote = receive
	if o.direct {
		o.peer.noteDirect(o.buf.Size, neverDirect)
	}
	if o.state == opDirect { // the transfer has failed, and this side is yet to hear of it
		o.earlyCTS = true
	} else {
		o.startStream()
	}
	return true
}

func (o *op) onCTSDirect(length, key uint64) bool {
	if o.state != opAwaitingCTS || !o.direct || length == 0 || length > uint64(o.buf.Size) {
		return false
	}
	o.startTransfer()
	o.peer.link.Send(o.transferOf(int(length)), key)
	return true
}

func (o *op) startStream() {
	if o.length == 0 {
		o.complete(nil)
		return
	}
	o.state = opStreaming
	o.peer.carry(o.buf, o.length)
	o.peer.streams.Push(o.request())
	o.peer.schedule()
}

// sendData sends a few Data packets, and leaves the rest for after the next poll.
func (p *peer) sendData() (happened bool) {
	for budget := tune.DataPacketsPerPoll; budget > 0 && p.streams.Len() > 0; happened = true {
		if !p.streams.Front().is(opStreaming) {
			p.streams.Pop()
			continue
		}
		o := p.streams.Front().op
		more := budget > 1 && o.length-o.moved > p.maxBody && p.fastPath != nil && p.fastPath.HasRoom(3*p.maxBody, 2)
		body, ok := p.link.Reserve(min(o.length-o.moved, p.maxBody))
		if !ok {
			break
		}
		p.pack(o.buf, body, o.moved)
		budget--
		o.moved += len(body)
		p.commitPiece(packetData.head(uint64(o.remote), 0, 0), more)
		if o.moved == o.length {
			p.streams.Pop()
			p.completeSend(o)
		}
	}
	return happened
}

func (o *op) onData(data []byte) bool {
	if o.kind != opRecv || o.state != opStreaming || len(data) > o.length-o.moved {
		return false
	}
	o.buf.Unpack(o.moved, data)
	o.moved += len(data)
	if o.moved == o.length {
		o.complete(o.mismatch)
	}
	return true
}

// transferOf describes the start of the op's buffer to the link.
func (o *op) transferOf(length int) *netmod.Transfer {
	if o.transfer.Done == nil {
		o.transfer.Done = o.transferDone // which allocates, and so is kept when the op is recycled
	}
	o.transfer = netmod.Transfer{Buf: o.buf.Bytes()[:length], Done: o.transfer.Done}
	return &o.transfer
}

// startTransfer notes that the link has the op's buffer until it calls transferDone.
func (o *op) startTransfer() {
	o.state = opDirect
	o.peer.transfers++
	o.dev.transfers++
}

// stopTransfer asks the link to let go of the op's buffer, if it knows of that.
func (o *op) stopTransfer() {
	if o.direct && o.peer.link != nil {
		o.peer.link.Stop(&o.transfer)
		o.dev.engine.Disarm()
	}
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
	if t := &o.transfer; t.Copied > 0 {
		p.noteDirect(len(t.Buf), datatype.CostOf(t.Copied, t.Took))
	}
	switch {
	case o.err != nil: // it has been aborted meanwhile
		o.complete(o.err)
	case err == nil:
		o.complete(o.mismatch)
	case !errors.Is(err, netmod.ErrUsePackets):
		o.state = opStopped
		if !errors.Is(err, netmod.ErrStopped) {
			p.Fail(err)
		}
	case !o.kind.sends():
		p.sendCTS(o)
	case o.earlyCTS:
		o.startStream()
	default:
		o.state = opAwaitingCTS
	}
}

// The reasons why nobody will receive a message.
const (
	declinedClosed  = iota
	declinedRevoked // the communicator has been
	declinedSkipped // the receiver has skipped the collective, which is no error of the sender's
)

// declineErrors has what a send ends with, for each reason.
var declineErrors = [...]error{conn.ErrClosed, fault.Revoked, nil}

// decline tells the sender of an RTS that nobody will receive it. c is nil if it has been released.
func (h *header) decline(c *Comm) {
	p, why := h.peer, declinedClosed
	switch {
	case h.kind.isEager() || h.epoch != p.Epoch():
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

func (o *op) onDecline(why uint64) bool {
	known := why < uint64(len(declineErrors))
	if known {
		o.abort(declineErrors[why])
	}
	return known
}
