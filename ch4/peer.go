package ch4

import (
	"math"
	"net/netip"

	"github.com/methane/methane/av"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/netmod"
)

type phase uint8

const (
	idle      phase = iota
	dialing         // we are calling it
	answering       // we have accepted its call, and wait for its confirmation
	connected
)

// A peer is an entry of an address table: a process, and our connection to it.
type peer struct {
	connection
	dev     *Device
	pending int // ops that depend on it
	account

	// Communicators born before partedAt have lost this peer, for the reason in parted.
	partedAt    uint64
	parted      error
	dead        bool  // it is known to have ended without finalizing
	unreachable error // why no link to it can be had, though it may live

	backlog   queue[outgoing]
	streams   queue[opRef]
	attended  bool
	transfers int

	phase   phase
	attempt uint32 // counts handshakes, so that an overtaken one can tell
	epoch   uint32 // counts connections
	greeted bool   // it would have called before finalizing

	name     av.Name
	table    *table
	addrs    []netip.AddrPort
	pid      int
	hostname string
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

	conn *control.Conn
	bye  goodbye
}

// forever is the partedAt of a process that will not come back.
const forever = math.MaxUint64

func (d *Device) peerOf(t *table, rank int32) *peer {
	if t.Entries[rank] == nil {
		t.Entries[rank] = &peer{dev: d, table: t, name: av.Name{Job: t.Job, Rank: rank}}
	}
	return t.Entries[rank]
}

// OtherJob implements [shmmod.JobSink].
func (p *peer) OtherJob() bool { return p.table != p.dev.self.table }

func (p *peer) connectToSelf() {
	d := p.dev
	d.loop.sink = p
	p.connection = connection{link: &d.loop, ready: true, needsPoll: true, maxBody: d.loop.MaxBody(), credit: p.openWindow()}
	p.phase, p.hostname = connected, d.hostname
}

// setPhase keeps track of the peers in use, and frees a table that has lost its
// last reference when the last of them falls idle.
func (p *peer) setPhase(phase phase) {
	d := p.dev
	p.phase = phase
	peers := d.active[p.table]
	if phase != idle {
		if peers == nil {
			peers = map[*peer]struct{}{}
			d.active[p.table] = peers
		}
		peers[p] = struct{}{}
	} else if delete(peers, p); len(peers) == 0 {
		delete(d.active, p.table)
		d.tables.Free(p.table)
	}
	d.announce()
}

// need starts to connect, unless that has been done or is hopeless.
func (p *peer) need() {
	if p.phase == idle && p.partedAt != forever {
		p.dial()
	}
}

// hangUp closes the connection, and calls again if something still waits for the peer.
func (p *peer) hangUp() {
	d := p.dev
	if p.link != nil {
		p.link.Close()
		d.rouse()
	}
	if p.conn != nil {
		if p.phase == connected {
			d.countNeighbour(p, -1)
		}
		p.conn.Close()
	}
	p.closeWindow()
	p.connection = connection{}
	p.streams = queue[opRef]{}
	p.epoch++
	p.attempt++
	p.lendWhatFits() // the offers of others may have waited for its fetches
	if p.partedAt != forever && !d.closing && (p.backlog.len() > 0 || p.awaited()) {
		p.dial()
		return
	}
	p.backlog = queue[outgoing]{}
	p.setPhase(idle)
}

func (p *peer) awaited() bool {
	if p.pending > 0 {
		for o := range p.dev.unfinished() {
			if o.peer == p && o.listens() {
				return true
			}
		}
	}
	return false
}

// attend has every poll call advance, until that finds nothing left to do.
func (p *peer) attend() {
	if !p.attended {
		p.attended = true
		p.dev.attended = append(p.dev.attended, p)
	}
	p.dev.rouse()
}

// advance sends what was waiting for room, and moves a goodbye on.
func (p *peer) advance() (happened, more bool) {
	if p.phase != connected {
		return false, false
	}
	if !p.bye.sent {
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
	if p.bye.wanted {
		return p.advanceGoodbye() || happened, true
	}
	p.ready = p.backlog.len() == 0
	return happened, !p.ready || p.streams.len() > 0 || p.settling.len() > 0
}
