package ch4

import (
	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/netmod"
)

// A peer is the device's record of a process. Its Conn is the entry in the address table.
type peer struct {
	connection
	conn.Conn
	dev     *Device
	pending int // ops that depend on it
	account

	backlog   queue[outgoing]
	streams   queue[opRef]
	attended  bool
	transfers int
}

// A connection is the part of a peer that starts afresh with each link.
type connection struct {
	link           netmod.Link
	shortcut       netmod.FastPath // the link, if it is one
	buffered       netmod.Buffered // likewise
	ready          bool            // a new packet may go straight to the link
	needsPoll      bool            // the link is not done with a packet when Commit returns
	maxBody        int
	packer         datatype.Packer
	credit         int // eager bytes that we may still send
	owed           int // and those that we have consumed but not yet given back
	fetches        map[opID]fetch
	settling       queue[opRef] // sends whose last packets are not settled
	sent, received uint64
	burst          uint64 // the poll after which the last nonblocking send went
}

// attend has every poll call advance, until that finds nothing left to do.
func (p *peer) attend() {
	if !p.attended {
		p.attended = true
		p.dev.attended = append(p.dev.attended, p)
	}
	p.dev.engine.Disarm()
}

// advance sends what was waiting for room, and moves a goodbye on.
func (p *peer) advance() (happened, more bool) {
	if p.State() < conn.Connected {
		return false, false
	}
	if p.State() < conn.Draining {
		happened = p.flushBacklog()
		if happened && p.dev.lender.offers != nil {
			p.lendWhatFits() // which stops at a long backlog
		}
		if p.stream() {
			happened = true
		}
	}
	if p.completeSettled() {
		happened = true
	}
	if p.State() >= conn.Flushing {
		traffic := conn.Traffic{Sent: p.sent, Received: p.received, Backlog: p.backlog.len(), Transfers: p.transfers}
		return p.AdvanceGoodbye(traffic) || happened, true
	}
	p.ready = p.backlog.len() == 0
	return happened, !p.ready || p.streams.len() > 0 || p.settling.len() > 0
}
