package ch4

import (
	"encoding/binary"
	"fmt"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/netmod"
)

// A packetKind is the low byte of a head's Kind. The rest returns credit.
type packetKind uint8

// The packets, and what each has in its head and body.
const (
	//                             Context        Match      Check          body
	packetEager   packetKind = iota // communicator   envelope   signature      data
	packetOffer                     // communicator   envelope   signature      size, send, key
	packetExposed                   // the same, when key is valid
	packetSmall                     // the same, for a message that lacked only credit
	packetPull                      // send           length     receive
	packetTicket                    // send           length     ticket
	packetData                      // receive                                  data
	packetDecline                   // send           reason
	packetCredit                    // nothing
	packetRevoke                    // communicator   class                     cause
	packetQuery                     // communicator   member     communicator of the asker
	packetClosed                    // communicator   member
	packetHook                      // communicator   envelope   word           text
	packetNudge                     // nothing
)

const offerBytes = 24

var wire = binary.LittleEndian

// An outgoing is an entry of a backlog: an op's next packet, or one that is ready made.
type outgoing struct {
	op   *op
	gen  uint64 // the op's; without one, the device's clock when it was queued
	head netmod.Head
	body string
}

func (p *peer) head(kind packetKind, context, match, check uint64) netmod.Head {
	return netmod.Head{Context: context, Match: match, Check: check, Kind: uint32(kind) | uint32(p.owed)<<8}
}

// commit sends the packet that was reserved on the link.
func (p *peer) commit(kind packetKind, context, match, check uint64, more bool) {
	p.link.Commit(p.head(kind, context, match, check), more)
	p.owed = 0
	p.sent++
	if p.needsPoll {
		p.dev.engine.Sent(more)
		if p.sent == 1 && p.buffered != nil {
			p.CheckPath()
		}
	}
}

// tell sends a packet that belongs to no op, connecting first if need be.
func (p *peer) tell(kind packetKind, context, match, check uint64, body string) {
	// Between our goodbye and its end, what is said can only concern the past.
	if p.GoneForGood() || p.State() == conn.Draining {
		return
	}
	out := outgoing{head: netmod.Head{Context: context, Match: match, Check: check, Kind: uint32(kind)}, body: body, gen: p.dev.conns.Now()}
	if !p.ready || !p.transmitMade(&out) {
		p.queue(out)
	}
}

func (p *peer) transmitMade(out *outgoing) bool {
	body, ok := p.link.Reserve(len(out.body))
	if ok {
		copy(body, out.body)
		p.commit(packetKind(out.head.Kind), out.head.Context, out.head.Match, out.head.Check, false)
	}
	return ok
}

func (p *peer) queue(out outgoing) {
	p.backlog.push(out)
	p.ready = false
	if p.State() >= conn.Connected {
		p.attend()
	} else {
		p.Connect()
	}
}

func (p *peer) queueOp(o *op) {
	o.state = opQueued
	p.queue(outgoing{op: o, gen: o.gen})
}

func (p *peer) flushBacklog() (happened bool) {
	for ; p.backlog.len() > 0; happened = true {
		sent := true
		switch out := p.backlog.front(); {
		case out.op == nil:
			sent = p.transmitMade(out)
		case out.op.gen != out.gen || out.op.state != opQueued:
		case out.op.kind.sends():
			sent = p.transmit(out.op, p.backlog.len() > 1)
		default:
			sent = p.answerOffer(out)
		}
		if !sent {
			break
		}
		p.backlog.pop()
	}
	return happened
}

// count notes that a packet has come.
func (p *peer) count(h netmod.Head) {
	p.received++
	p.credit += int(h.Kind >> 8)
}

// Packet implements [netmod.Sink].
func (p *peer) Packet(h netmod.Head, body []byte) bool {
	d := p.dev
	p.count(h)
	if kind := packetKind(h.Kind); kind == packetEager {
		p.arrive(h.Context, &arrival{
			envelope: envelope(h.Match), signature: datatype.Signature(h.Check), size: len(body), epoch: p.Epoch(), peer: p,
		}, body)
	} else if !p.handle(kind, h, body) {
		p.Fail(fmt.Errorf("malformed packet of kind %d", kind))
	}
	return !d.engine.PollerReady()
}

// handle reports whether the packet made sense.
func (p *peer) handle(kind packetKind, h netmod.Head, body []byte) bool {
	d := p.dev
	switch kind {
	case packetOffer, packetExposed, packetSmall:
		if len(body) != offerBytes {
			return false
		}
		a := arrival{
			envelope: envelope(h.Match), signature: datatype.Signature(h.Check), epoch: p.Epoch(), peer: p,
			size: int(wire.Uint64(body)), sender: opID(wire.Uint64(body[8:])), key: wire.Uint64(body[16:]),
			exposed: kind == packetExposed, small: kind == packetSmall,
		}
		if a.size < 0 || a.sender == 0 || a.small && a.size > maxWindow {
			return false
		}
		if a.small {
			p.growWindow()
		}
		p.arrive(h.Context, &a, nil)
	case packetPull:
		return p.pulled(opID(h.Context), h.Match, opID(h.Check))
	case packetTicket:
		return p.ticketed(opID(h.Context), h.Match, h.Check)
	case packetData:
		if h.Context&isOpID == 0 {
			return p.fetched(opID(h.Context), body)
		}
		return p.store(opID(h.Context), body)
	case packetDecline:
		p.declined(opID(h.Context), declineReason(h.Match))
	case packetCredit:
	case packetRevoke:
		if c := d.findComm(h.Context); c != nil && c.revoked == nil {
			if len(body) > maxCause || c.bound && c.memberOf(p) < 0 {
				return false
			}
			c.revokedBy(h.Match, string(body))
		}
	case packetQuery:
		p.answerQuery(d.findComm(h.Context), h.Check, h.Match)
	case packetClosed:
		if c := d.findComm(h.Context); c != nil {
			if !c.isMember(p, int(h.Match)) {
				return false
			}
			c.closedBy(p, int(h.Match))
		}
	case packetHook:
		if c := d.findComm(h.Context); c != nil {
			by := envelope(h.Match)
			if by.plane() != Collective || len(body) > maxCause || !c.couldSend(p, by) {
				return false
			}
			if c.hasHook() {
				c.hook.Receive(Locked{c}, by.member(), HookMessage{by.tag(), h.Check, string(body)})
			}
		}
	case packetNudge:
		d.engine.Broadcast()
	default:
		return false
	}
	return true
}
