package ch4

import "github.com/methane/methane/ch4/conn"

// A receive must not wait for a peer that will never send. A connection tells of the peer's
// death or goodbye, but not that it has closed one communicator, and a wildcard has no
// connection at all. So a receive that has waited long sends its possible senders a failure query:
//
//	query   ->      connects, if need be
//	        <-      closed, now or when the communicator is closed there
//
// Receives that are matched soon, which is most of them, never pay for this.

// queries is what a communicator knows of its members' fates, and what they have asked of it.
type queries struct {
	flags      map[int]memberFlag
	anyClosed  bool    // some member has memberClosed
	lossesSeen int     // the device's losses when all had been reported to wildcards
	tries      uint    // probes that found nothing
	unanswered []query // until the communicator is closed
}

type memberFlag uint8

const (
	memberQueried  memberFlag = 1 << iota
	memberClosed              // it has answered
	memberReported            // a wildcard has reported its failure
)

// A query is a peer's request to be told when a communicator is closed here.
type query struct {
	peer            *peer
	epoch           uint32
	context, member uint64 // as the peer knows the communicator, and this process in it
}

// mark sets a member's flag, and reports whether it was clear.
func (c *Comm) mark(member int, flag memberFlag) (isNew bool) {
	if c.flags == nil {
		c.flags = map[int]memberFlag{}
	}
	isNew = c.flags[member]&flag == 0
	c.flags[member] |= flag
	return isNew
}

// KeepReceivesPosted keeps a program's receives posted on an open communicator that its senders
// have closed. MPI lets a C program test such a receive for as long as it likes, and then cancel it.
func (d *Device) KeepReceivesPosted() {
	d.lock()
	defer d.unlock()
	d.keepPosted = true
}

func (o *op) staysPosted() bool { return o.dev.keepPosted && o.tag.Offset() == user && !o.comm.closed }

// waitsUnseen reports whether the op waits for a peer that does not know of it.
func (o *op) waitsUnseen() bool { return o.state == opPosted || o.kind == opAwait }

// querySenders sends a query to each member that the op waits for.
func (o *op) querySenders() {
	c := o.comm
	if !o.waitsUnseen() || o.peer == nil && !o.needsAllSenders() {
		return
	}
	senders := o.senders()
	if o.peer != nil {
		senders = Span{o.member(), 1}
	}
	for member := senders.Start; senders.Has(member); member++ {
		if p := c.reachable(member); p != nil && c.mark(member, memberQueried) {
			p.sendControl(packetQuery, c.contextOf(member, Collective.Tag(0)), uint64(member), c.id, "")
		}
	}
	c.dev.armWatchdog()
}

// answerQuery takes a peer's query about c, which is nil if it has been released. The peer may
// have had no connection until now, so it is first told what it may have missed.
func (p *peer) answerQuery(c *Comm, context, member uint64) {
	q := query{p, p.Epoch(), context, member}
	if c == nil {
		q.answer()
		return
	}
	if c.anySkipped && c.bound {
		c.hook.Resend(func(m HookMessage) { c.sendToHook(p, context, m) })
	}
	p.tellRevoked(context, c.revoked)
	c.unanswered = append(c.unanswered, q)
	if c.closed && c.holds == 0 {
		c.answerQueries()
	}
}

func (q query) answer() {
	if q.epoch == q.peer.Epoch() && !q.peer.dev.closing { // or else a goodbye says it all
		q.peer.sendControl(packetClosed, q.context, q.member, 0, "")
	}
}

func (c *Comm) answerQueries() {
	for _, q := range c.unanswered {
		q.answer()
	}
	c.unanswered = nil
}

// closedBy takes the answer to a query. All that the peer sent on c came before it.
func (c *Comm) closedBy(p *peer, member int) {
	c.mark(member, memberClosed)
	c.anyClosed = true
	for o := range c.unfinished() {
		c.dev.armWatchdog() // a wildcard may have lost its last sender
		if o.peer == p && o.waitsUnseen() && !o.staysPosted() {
			o.abort(conn.ErrClosed)
		}
	}
}
