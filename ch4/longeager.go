package ch4

import (
	"cmp"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/credit"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// A long eager message goes in pieces, so that the receiver copies one out of the ring while the
// sender copies the next in. It needs no handshake, and is for shared memory only:
//
//	LongEager           ->      the first piece: matched, or stored as unexpected
//	Piece, Piece, ...   ->      to the receive, or to the stored message until a receive takes that
//
// The sender starts one only if the ring has room for all of it, and writes it in one go. So the send
// is complete at once, and no other packet comes between the pieces. A stored one keeps its credit
// until it is received, and so takes none of the pool that short messages rely on.

// incoming is the long eager message that is arriving on a connection.
type incoming struct {
	arrived, size int
	// Its pieces go to one of these, or nowhere if it has been dropped.
	message *message
	receive Request
}

// tryLongEager sends a message in pieces, if there is credit and room for it.
func (p *peer) tryLongEager(h netmod.Head, buf datatype.Buffer) bool {
	piece := min(max(buf.Size/tune.LongEagerPieces&^(mem.CacheLine-1), tune.MinPiece), p.maxBody)
	if buf.Size > tune.MaxLongEager || p.credit-credit.Cost(buf.Size) < p.reserved ||
		!p.fastPath.HasRoom(buf.Size+piece, buf.Size/piece+1) { // the end of the ring may waste a piece
		return false
	}
	p.credit -= credit.Cost(buf.Size)
	p.carry(buf, buf.Size)
	h.Kind = uint32(packetLongEager) | uint32(buf.Size)<<creditShift
	for at := 0; at < buf.Size; at += piece {
		body, _ := p.link.Reserve(min(piece, buf.Size-at))
		p.pack(buf, body, at)
		if at+piece < buf.Size {
			p.fastPath.CommitPiece(h)
		} else {
			p.link.Commit(h, false)
		}
		p.sent++
		h = packetPiece.head(0, 0, 0)
	}
	return true
}

// onLongEager takes the first packet of a message, and reports whether it made sense.
func (p *peer) onLongEager(head netmod.Head, h *header, data []byte) bool {
	h.size = int(head.Kind >> creditShift)
	p.credit -= h.size // which was taken for credit
	if h.size < max(len(data), 1) || h.size > credit.MaxWindow || p.incoming.arrived < p.incoming.size {
		return false
	}
	p.incoming = incoming{arrived: len(data), size: h.size}
	p.dev.arrive(head.Context, h, data)
	return true
}

// onPiece is likewise for the others.
func (p *peer) onPiece(data []byte) bool {
	in := &p.incoming
	if len(data) > in.size-in.arrived {
		return false
	}
	at := in.arrived
	in.arrived += len(data)
	if in.message != nil {
		in.message.data = append(in.message.data, data...)
	} else if in.receive.Live() && in.receive.is(opStreaming) {
		in.receive.op.takePiece(at, data, in.size)
	}
	return true
}

// acceptLongEager gives a receive what has arrived of the message that it has matched, and has the rest follow.
func (o *op) acceptLongEager(h *header, arrived []byte, mismatch error) {
	p := h.peer
	if mismatch != nil {
		o.cold().mismatch = mismatch
	}
	switch {
	case len(arrived) == h.size:
	case h.epoch != p.Epoch() || p.State() == conn.Drained:
		o.complete(cmp.Or(p.Err(), conn.ErrClosed))
		return
	default:
		p.incoming.message, p.incoming.receive = nil, o.request()
	}
	o.state = opStreaming
	p.carry(o.buf, o.status.Bytes)
	o.takePiece(0, arrived, h.size)
}

// takePiece stores as much of a piece as the receive is to have, and completes that at the last.
func (o *op) takePiece(at int, data []byte, size int) {
	if wanted := min(len(data), o.status.Bytes-at); wanted > 0 {
		o.buf.Unpack(at, data[:wanted])
	}
	if at+len(data) == size {
		o.complete(o.mismatch)
	}
}
