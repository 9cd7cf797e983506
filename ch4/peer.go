package ch4

import (
	"time"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/credit"
	"github.com/methane/methane/internal/fifo"
	"github.com/methane/methane/netmod"
)

// This file gets packets onto a peer's link, in order. A packet goes straight there if the peer is
// ready. If there is no link yet, or the link is full, the packet joins the backlog, and so does
// every later one until that is empty again. A peer with work left is scheduled, and each poll then
// calls advance, which serves three queues:
//
//	backlog        packets that wait for the link
//	streams        sends that have their CTS, and Data packets left to go; those may pass the backlog
//	transmitting   sends whose last packet a [netmod.Buffered] link has not yet transmitted
//
// The last is there because a send that has completed must be delivered even if this process ends
// at once. On shared memory a packet is the receiver's as soon as it is committed.

// A peer is the device's record of a process. Its Conn is the entry in the address table.
type peer struct {
	connection
	conn.Conn
	dev       *Device
	account   credit.Account // of its messages to this process
	backlog   fifo.Queue[outgoing]
	pending   int  // ops that depend on it
	transfers int  // ops whose buffers the link has
	scheduled bool // it is in Device.scheduled
}

// A connection is the part of a peer that starts afresh with each link.
type connection struct {
	link           netmod.Link
	fastPath       netmod.FastPath // the link, if it is one
	buffered       netmod.Buffered // likewise
	ready          bool            // a new packet may go straight to the link
	needsPoll      bool            // the link is not done with a packet when Commit returns
	maxBody        int
	credit         int    // that this process's eager messages may still spend
	reserved       int    // of that, what long ones must leave to short ones
	sent, received uint64 // packets
	lastIsend      uint64 // the number of the poll after which the last nonblocking send went

	incoming     incoming
	streams      fifo.Queue[Request]
	transmitting fifo.Queue[Request]
	prefetches
	copying
}

// An outgoing is an entry of a backlog: an op whose next packet is to go, or else a control packet.
type outgoing struct {
	Request
	head     netmod.Head
	body     string
	queuedAt uint64 // of a control packet, by [conn.Manager.Now]
}

// withCredit makes the next packet take along the credit that the peer is owed.
func (p *peer) withCredit(h netmod.Head) netmod.Head {
	h.Kind |= uint32(p.account.Owed()) << creditShift
	return h
}

func (p *peer) countSent() {
	p.sent++
	p.account.Repaid()
}

func (p *peer) countReceived(h netmod.Head) {
	p.received++
	p.credit += int(h.Kind >> creditShift)
}

// commit sends the packet that has been reserved on the link. With more, the link may hold it
// back until the next poll, to send a burst together.
func (p *peer) commit(h netmod.Head, more bool) {
	p.link.Commit(p.withCredit(h), more)
	p.countSent()
	if p.needsPoll {
		p.dev.engine.Sent(more)
		if p.sent == 1 && p.buffered != nil {
			p.CheckPath()
		}
	}
}

// commitPiece is commit for a part of a message's data. With more, the caller commits another at once.
func (p *peer) commitPiece(h netmod.Head, more bool) {
	if more && p.fastPath != nil {
		p.fastPath.CommitPiece(p.withCredit(h))
		p.countSent()
	} else {
		p.commit(h, false)
	}
}

// returnCredit sends credit in a packet of its own, if much is owed and no other is about to go.
func (p *peer) returnCredit() {
	if p.account.Overdue() && p.backlog.Len() == 0 {
		p.sendControl(packetCredit, 0, 0, 0, "")
	}
}

// sendControl sends a packet that belongs to no op, connecting first if need be.
func (p *peer) sendControl(kind packetKind, context, match, check uint64, body string) {
	// No packet may follow a goodbye, and until its end one could only concern the past.
	if p.GoneForGood() || p.State() == conn.Draining {
		return
	}
	head := kind.head(context, match, check)
	p.submit(outgoing{head: head, body: body, queuedAt: p.dev.conns.Now()})
}

// submit sends a packet now, or puts it in the backlog.
func (p *peer) submit(out outgoing) {
	if !p.ready || !p.trySend(&out, false) {
		p.enqueue(out)
	}
}

func (p *peer) enqueue(out outgoing) {
	p.backlog.Push(out)
	p.ready = false
	if p.State() >= conn.Connected {
		p.schedule()
	} else {
		p.Connect()
	}
}

// schedule has every poll call advance, until that finds nothing left to do.
func (p *peer) schedule() {
	if !p.scheduled {
		p.scheduled = true
		p.dev.scheduled.Push(p)
	}
	p.dev.engine.Disarm()
}

// ownWork is the device as a [progress.Source]: its messages to itself, the counters that it watches,
// and the peers that have packets queued. It is polled after the transports, which may have made room for those.
type ownWork struct{ dev *Device }

func (w ownWork) Poll() bool {
	d := w.dev
	happened := d.loop.pending
	if happened {
		d.deliverToSelf()
	}
	if len(d.watches) > 0 && d.pollWatches() {
		happened = true
	}
	if len(d.inboxes) > 0 && d.pollInboxes() {
		happened = true
	}
	// A peer that is scheduled meanwhile waits for the next poll, which comes since something has happened.
	for range d.scheduled.Len() {
		p := d.scheduled.Pop()
		moved, more := p.advance()
		happened = happened || moved
		p.scheduled = more
		if more {
			d.scheduled.Push(p)
		}
	}
	return happened
}

// Arm need not look at the peers: a link that has refused a packet tells when it has room.
func (w ownWork) Arm() time.Duration {
	if w.dev.loop.pending || !w.dev.armWatches() {
		return 0
	}
	return netmod.Forever
}

func (ownWork) Fd() int { return -1 }

// advance serves the peer's queues, and moves a goodbye on.
func (p *peer) advance() (happened, more bool) {
	if p.State() < conn.Connected {
		return false, false
	}
	if p.State() < conn.Draining {
		happened = p.flushBacklog()
		if happened {
			p.dev.store.prefetch() // which stops at a long backlog
		}
		happened = p.sendData() || happened
	}
	happened = p.completeTransmitted() || happened
	if p.State() >= conn.Flushing {
		traffic := conn.Traffic{
			Sent:      p.sent,
			Received:  p.received,
			Backlog:   p.backlog.Len(),
			Transfers: p.transfers,
		}
		return p.AdvanceGoodbye(traffic) || happened, true
	}
	p.ready = p.backlog.Len() == 0
	return happened, !p.ready || p.streams.Len() > 0 || p.transmitting.Len() > 0
}

func (p *peer) flushBacklog() (happened bool) {
	for p.backlog.Len() > 0 && p.trySend(p.backlog.Front(), p.backlog.Len() > 1) {
		p.backlog.Pop()
		happened = true
	}
	return happened
}

// Package conn makes and ends connections. The rest of this file is the device's side of that.

// peerOf returns the record of a process. It fails if the handle is stale.
func (d *Device) peerOf(h av.Handle) (*peer, error) {
	entry, err := d.conns.Peer(h)
	p, _ := entry.(*peer)
	return p, err
}

func (d *Device) newPeer() conn.Peer {
	return &peer{dev: d, account: d.store.pool.NewAccount()}
}

// InitialCredit implements [conn.Peer].
func (p *peer) InitialCredit() int { return p.account.Open(p.dev.cfg.Size) }

// LinkUp implements [conn.Peer].
func (p *peer) LinkUp(link netmod.Link, credit int, sharedMemory bool) {
	p.connection = connection{
		link:      link,
		maxBody:   link.MaxBody(),
		credit:    credit,
		reserved:  credit / 2,
		needsPoll: !sharedMemory,
	}
	p.fastPath, _ = link.(netmod.FastPath)
	p.buffered, _ = link.(netmod.Buffered)
	p.countNeighbour(1)
	p.dev.engine.Disarm()
}

// LinkDown implements [conn.Peer]. The backlog is kept for the next link, if there can be one.
func (p *peer) LinkDown() (needed bool) {
	if p.link != nil {
		p.countNeighbour(-1)
		p.dev.engine.Disarm()
	}
	p.account.Close()
	p.connection = connection{}
	p.dev.store.prefetch() // the messages of others may have waited behind this peer's
	if p.GoneForGood() || p.dev.closing {
		p.backlog = fifo.Queue[outgoing]{}
		return false
	}
	for o := range p.dependents {
		needed = needed || o.waitsUnseen()
	}
	return needed || p.backlog.Len() > 0
}

// pruneBacklog drops what has become moot since the peer is gone, lest it cause another connection.
func (p *peer) pruneBacklog() {
	p.backlog.DeleteFunc(func(out outgoing) bool {
		if out.op != nil {
			return !out.is(opQueued)
		}
		return p.GoneFor(out.queuedAt)
	})
}

// countNeighbour tells the engine of a rank of another job that competes for this host's cores.
func (p *peer) countNeighbour(change int) {
	if p.Process().Neighbour {
		p.dev.engine.AddNeighbours(change)
	}
}

// Wake implements [conn.Peer].
func (p *peer) Wake() {
	p.ready = false // until advance has looked at the backlog and the state
	p.schedule()
	if p.State() == conn.Flushing {
		p.dev.engine.WakeBackground()
	}
}

// lastPacketsTime is how long a dead peer's transmitted packets may trail the end of its control socket.
const lastPacketsTime = 20 * time.Millisecond

// Drain implements [conn.Peer]. It delivers what a peer sent while it lived. It may release the lock for a moment.
func (p *peer) Drain() {
	d, epoch := p.dev, p.Epoch()
	p.pollOut()
	if p.Epoch() != epoch || p.buffered == nil {
		return
	}
	d.engine.WakeBackground()
	d.unlock()
	time.Sleep(lastPacketsTime)
	d.lock()
	p.pollOut()
}

// pollOut polls for a ring's worth of packets. A fabric's poll may advance without showing it.
func (p *peer) pollOut() {
	for range 64 {
		if !p.dev.engine.Drain() && p.buffered == nil {
			break
		}
	}
}
