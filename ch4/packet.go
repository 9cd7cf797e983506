package ch4

import (
	"encoding/binary"
	"fmt"

	"github.com/methane/methane/ch4/credit"
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// This file is the wire format, and hands each packet that arrives to its protocol.
//
// Eager (send.go, recv.go), for a message that fits in a packet and in the sender's credit:
//
//	sender                      receiver
//	Eager               ->      matched, or stored as unexpected
//
// Long eager (longeager.go), on shared memory, for a longer one that fits in the ring:
//
//	LongEager           ->
//	Piece, Piece, ...   ->
//
// Rendezvous (rendezvous.go), for any other message and for a synchronous send:
//
//	RTS                 ->      matched, or kept as unexpected while its data stays with the sender
//	                    <-      CTS, once it is matched
//	Data, Data, ...     ->
//
// A short synchronous send has its data in its RTS. If that meets a posted receive, the CTS asks for
// no more. Otherwise the receiver drops the data, which has no credit.
//
// With contiguous buffers on both sides, the link moves the data, with no packets. There is no
// FIN packet either, since the link tells each side when the transfer is over:
//
//	RTSDirect           ->
//	                    <-      CTSDirect
//	netmod.Link.Send    =>      netmod.Link.Recv
//	Transfer.Done (FIN)         Transfer.Done (FIN)
//
// If the receiver's buffer is not contiguous, or the link finds that it cannot do the transfer
// after all, the receiver sends a plain CTS.
//
// A message that lacks only credit gets its CTS without a receive (unexpected.go):
//
//	RTSNoCredit         ->
//	                    <-      CTS, once it is matched or the receiver has room for it
//	Data                ->
//
// An RTS that nobody will ever receive is answered by Decline.

// A packetKind is the low byte of a head's Kind. The other 24 bits return credit.
type packetKind uint8

// The packets, and what each has in its head and body. A send or a receive is named by its [opID].
const (
	//                                     Context        Match      Check          body
	packetEager       packetKind = iota // communicator   envelope   signature      data
	packetRTS                           // communicator   envelope   signature      size, send, 0, perhaps the data
	packetRTSDirect                     // communicator   envelope   signature      size, send, key of its buffer
	packetRTSNoCredit                   // as packetRTS
	packetLongEager                     // communicator   envelope   signature      data; its size is in place of credit
	packetPiece                         //                                          data
	packetCTS                           // send           length     receive
	packetCTSDirect                     // send           length     receive key
	packetData                          // receive                                  data
	packetDecline                       // send           reason
	packetCredit                        // nothing but credit
	packetRevoke                        // communicator   class                     cause
	packetQuery                         // communicator   member     communicator of the asker
	packetClosed                        // communicator   member
	packetHook                          // communicator   envelope   word           text
	packetWake                          // nothing; a counter in shared memory has changed
)

const (
	creditShift = 8  // within a head's Kind
	rtsBytes    = 24 // of an RTS's body
)

// head returns the head of a packet of this kind.
func (k packetKind) head(context, match, check uint64) netmod.Head {
	return netmod.Head{Context: context, Match: match, Check: check, Kind: uint32(k)}
}

// isEager reports whether a message that starts with such a packet has spent credit, and needs no CTS.
func (k packetKind) isEager() bool { return k == packetEager || k == packetLongEager }

var wire = binary.LittleEndian

// A header describes a message, as its eager packet or its RTS does.
type header struct {
	envelope  match.Envelope
	signature datatype.Signature
	size      int
	send      opID   // of an RTS
	key       uint64 // of an RTSDirect
	kind      packetKind
	epoch     uint32 // of the connection that it came on
	peer      *peer
}

func putRTS(body []byte, size int, send opID, key uint64) {
	wire.PutUint64(body, uint64(size))
	wire.PutUint64(body[8:], uint64(send))
	wire.PutUint64(body[16:], key)
}

// readRTS completes a header from an RTS's body, and reports whether that is well formed.
func (h *header) readRTS(body []byte) bool {
	if len(body) < rtsBytes {
		return false
	}
	h.size = int(wire.Uint64(body))
	if len(body) > rtsBytes && (h.kind != packetRTS || len(body)-rtsBytes != h.size) {
		return false
	}
	h.send = opID(wire.Uint64(body[8:]))
	h.key = wire.Uint64(body[16:])
	return h.size >= 0 && h.send != 0 && (h.kind != packetRTSNoCredit || h.size <= credit.MaxWindow)
}

// Packet implements [netmod.Sink]. A packet that makes no sense ends its connection.
func (p *peer) Packet(head netmod.Head, body []byte) bool {
	p.countReceived(head)
	var h header // a literal would be built and then copied, and that copy stalls on the stores before it
	h.envelope = match.Envelope(head.Match)
	h.signature = datatype.Signature(head.Check)
	h.size = len(body)
	h.kind = packetKind(head.Kind)
	h.epoch = p.Epoch()
	h.peer = p
	switch {
	case h.kind == packetEager:
		p.dev.arrive(head.Context, &h, body)
	case h.kind <= packetRTSNoCredit && h.readRTS(body):
		if h.kind == packetRTSNoCredit {
			p.account.Grow()
			p.returnCredit()
		}
		p.dev.arrive(head.Context, &h, body[rtsBytes:])
	case h.kind == packetLongEager && p.onLongEager(head, &h, body):
	case !p.dispatch(h.kind, head, body):
		p.Fail(fmt.Errorf("malformed packet of kind %d", h.kind))
	}
	return !p.dev.engine.PollerReady()
}

// dispatch takes a packet that starts no message, and reports whether it made sense.
func (p *peer) dispatch(kind packetKind, h netmod.Head, body []byte) bool {
	switch kind {
	case packetCTS, packetCTSDirect, packetData, packetDecline:
		return p.dispatchToOp(opID(h.Context), kind, h, body)
	case packetPiece:
		return p.onPiece(body)
	case packetCredit:
	case packetQuery:
		p.answerQuery(p.dev.comms.find(h.Context), h.Check, h.Match)
	case packetRevoke, packetClosed, packetHook:
		c := p.dev.comms.find(h.Context)
		return c == nil || p.dispatchToComm(c, kind, h, body)
	case packetWake:
		p.dev.engine.Broadcast()
	default:
		return false
	}
	return true
}

// dispatchToOp is dispatch for the later packets of a rendezvous. Those for an op that has been
// aborted meanwhile are ignored.
func (p *peer) dispatchToOp(id opID, kind packetKind, h netmod.Head, body []byte) bool {
	switch o := p.findOp(id); {
	case kind == packetData && id&isOpID == 0:
		return p.onPrefetchedData(id, body)
	case o == nil:
		if kind == packetCTSDirect {
			p.link.Refuse(h.Check)
		}
		return true
	case kind == packetData:
		return o.onData(body)
	case kind == packetCTS:
		return o.onCTS(h.Match, opID(h.Check))
	case kind == packetCTSDirect:
		return o.onCTSDirect(h.Match, h.Check)
	default:
		return o.onDecline(h.Match)
	}
}

// dispatchToComm is dispatch for news of a communicator, which is believed only from a member.
func (p *peer) dispatchToComm(c *Comm, kind packetKind, h netmod.Head, body []byte) bool {
	switch e := match.Envelope(h.Match); {
	case len(body) > maxCause:
		return false
	case kind == packetRevoke && (!c.bound || c.revoked != nil || c.memberOf(p) >= 0):
		r := &revocation{string(body), fault.Class(h.Match)}
		c.spread(r, c.members.Size() <= tune.FullRelaySize)
	case kind == packetClosed && c.isMember(p, int(h.Match)):
		c.closedBy(p, int(h.Match))
	case kind == packetHook && e.Offset() == Collective && c.couldSend(p, e):
		if c.hasHook() {
			c.hook.Receive(Locked{c}, e.Source(), HookMessage{e.Tag(), h.Check, string(body)})
		}
	default:
		return false
	}
	return true
}
