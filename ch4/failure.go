package ch4

import (
	"cmp"
	"time"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// This file keeps operations from waiting for a peer in vain. It has three parts: failing what depends
// on a peer that is gone, failure queries, and the watchdog.
//
// Package conn decides when a peer is gone. The device then fails the operations that depend on it:
// those under way in Gone, and later receives in checkSenders. Comm.route refuses later sends.
//
// A wildcard receive depends on all its possible senders. The wildcards that are posted when a
// sender fails report that. If there are none, the next one does, and later ones serve the rest.

// Gone implements [conn.Peer]. It fails what depends on the peer.
func (p *peer) Gone() {
	d := p.dev
	for o := range p.dependents {
		if p.GoneFor(o.comm.born) && o.state != opClaimed { // a claimed message may hold its data already
			o.abort(p.Err())
		}
	}
	p.pruneBacklog()
	if p.hasFailed() {
		d.losses++
		p.failWildcards()
	}
	if !d.closing {
		d.watchdog.arm() // a wildcard may have lost its last sender
	}
}

// hasFailed reports whether the peer may have had more to send, which will never come.
func (p *peer) hasFailed() bool { return p.Dead() || p.Unreachable() }

func (p *peer) failWildcards() {
	members := map[*Comm]int{} // of memberOf, which visits every member
	for o := range p.dev.unfinished {
		if !o.watchesSenders() || o.peer != nil {
			continue
		}
		c := o.comm
		member, known := members[c]
		if !known {
			member = c.memberOf(p)
			members[c] = member
		}
		if o.senders().Has(member) {
			o.abort(o.reportFailure(p, member))
		}
	}
}

// reportFailure makes a wildcard the one that reports a member's failure, and returns its error.
func (o *op) reportFailure(p *peer, member int) error {
	o.comm.mark(member, memberReported)
	o.status.Source = member - o.senders().Start
	o.dependOn(p)
	return p.Err()
}

// checkSenders returns why nothing can arrive for an op that is about to wait. Otherwise it
// connects to the op's peer, so that a failure of that peer will be noticed.
func (c *Comm) checkSenders(o *op) error {
	switch p := o.peer; {
	case p == nil:
		return c.checkWildcard(o)
	case c.skipped(o.rank, o.tag) != nil:
		return c.skipped(o.rank, o.tag)
	case p.GoneFor(c.born):
		return p.Err()
	case c.anyClosed && c.flags[o.member()]&memberClosed != 0 && !o.staysPosted():
		return conn.ErrClosed
	}
	o.peer.Connect()
	return nil
}

// checkWildcard returns the failure of a sender that no wildcard has reported yet, if there is one.
func (c *Comm) checkWildcard(o *op) error {
	if c.lossesSeen == c.dev.losses || o.tag.Offset() == Service {
		return nil
	}
	senders := o.senders()
	for member := senders.Start; senders.Has(member); member++ {
		p := c.knownPeer(member)
		if p != nil && p.hasFailed() && c.flags[member]&memberReported == 0 {
			return o.reportFailure(p, member)
		}
	}
	c.lossesSeen = c.dev.losses
	return nil
}

// watchesSenders reports whether the op waits unseen, and has to fail if its senders do.
func (o *op) watchesSenders() bool {
	return o.waitsUnseen() && (o.peer != nil || o.tag.Offset() != Service)
}

// senders returns the members that a wildcard can match.
func (o *op) senders() Span { return o.comm.ranks(o.tag) }

// memberOf returns a peer's place among the members, or -1.
func (c *Comm) memberOf(p *peer) int {
	for member := range c.members.Size() {
		if c.knownPeer(member) == p {
			return member
		}
	}
	return -1
}

// Failed returns the members of a span that are known here to have died, counted from its start.
// One that is only unreachable is not among them.
func (c *Comm) Failed(span Span) (ranks []int) {
	c.dev.lock()
	defer c.dev.unlock()
	for rank := range span.Size {
		if p := c.knownPeer(span.Start + rank); p != nil && p.Dead() {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// ConfirmDeath takes the error of an operation with a member. It returns nil if the member is
// certain to have died, and otherwise the reason why it must still be reckoned with.
func (c *Comm) ConfirmDeath(member int, failure error) error {
	c.dev.lock()
	defer c.dev.unlock()
	p, err := c.dev.peerOf(c.members.Handle(member))
	if err != nil || !IsGone(failure) || HasLeft(failure) {
		return failure
	}
	return p.ConfirmDeath(failure)
}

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
	old := c.flags[member]
	put(&c.flags, member, old|flag)
	return old&flag == 0
}

// KeepReceivesPosted keeps a program's receives posted on an open communicator that its senders
// have closed. MPI lets a C program test such a receive for as long as it likes, and then cancel it.
func (d *Device) KeepReceivesPosted() {
	d.lock()
	defer d.unlock()
	d.keepPosted = true
}

func (o *op) staysPosted() bool {
	return o.dev.keepPosted && o.tag.Offset() == user && !o.comm.closed
}

// waitsUnseen reports whether the op waits for a peer that does not know of it.
func (o *op) waitsUnseen() bool { return o.state == opPosted || o.kind == opAwait }

// querySenders sends a query to each member that the op waits for.
func (o *op) querySenders() {
	c := o.comm
	if !o.watchesSenders() {
		return
	}
	senders := o.senders()
	if o.peer != nil {
		senders = Span{o.member(), 1}
	}
	for member := senders.Start; senders.Has(member); member++ {
		p := cmp.Or(o.peer, c.reachable(member)) // a named sender may be this process
		if p != nil && c.mark(member, memberQueried) {
			p.sendControl(packetQuery, c.contextOf(member), uint64(member), c.id, "")
		}
	}
	if o.peer == nil { // only a wildcard has steps after the query
		c.dev.watchdog.arm()
	}
}

// answerQuery takes a peer's query about c, which is nil if it has been released. The peer may
// have had no connection until now, so it is first told what it may have missed.
func (p *peer) answerQuery(c *Comm, context, member uint64) {
	q := query{p, p.Epoch(), context, member}
	if c != nil && c.anySkipped && c.bound {
		c.hook.Resend(func(m HookMessage) { c.sendToHook(p, context, m) })
	}
	if c != nil {
		c.tellRevoked(p, context)
	}
	if c == nil || c.closed && c.holds == 0 {
		q.answer()
	} else {
		c.unanswered = append(c.unanswered, q)
	}
}

func (q query) answer() {
	if q.epoch == q.peer.Epoch() && !q.peer.dev.closing { // or else a goodbye says it all
		q.peer.sendControl(packetClosed, q.context, q.member, 0, "")
	}
}

func (qs *queries) answerQueries() {
	for _, q := range qs.unanswered {
		q.answer()
	}
	qs.unanswered = nil
}

// closedBy takes the answer to a query. All that the peer sent on c came before it.
func (c *Comm) closedBy(p *peer, member int) {
	c.mark(member, memberClosed)
	c.anyClosed = true
	for o := range c.unfinished {
		c.dev.watchdog.arm() // a wildcard may have lost its last sender
		if o.peer == p && o.waitsUnseen() && !o.staysPosted() {
			o.abort(conn.ErrClosed)
		}
	}
}

// The watchdog is a timer that ages the operations which wait. It runs only while one of them
// has a step left, so an idle rank does not pay for it. At each age, in periods:
//
//	any                     an unmatched collective gets its mismatch probe (hook.go)
//	tune.QueryAge           a receive sends its senders a failure query
//	from then on            a wildcard fails if no other process can send any more
//	tune.SelfSendGrace more it does so even if this process could still send to itself

var errNobodyLeft = fault.ProcFailed.Errorf("every rank that could send has failed, finalized or closed the communicator")

type watchdog struct {
	timer *time.Timer
	armed bool
}

// watched is what the watchdog notes of an op.
type watched struct {
	age       uint8
	suspected bool // its mismatch probe has been scheduled
	tested    bool // since the watchdog last ran
}

// arm makes the watchdog run within a period.
func (w *watchdog) arm() {
	if !w.armed {
		w.armed = true
		w.timer.Reset(tune.WatchdogPeriod)
	}
}

// startWatchdog arms the watchdog for a receive that has just been posted. Its first period is
// then a whole one, and counts twice, which spares an idle rank a wake-up.
func (o *op) startWatchdog() {
	o.age = uint8(min(1, tune.QueryAge-1))
	o.dev.watchdog.arm()
}

// runWatchdog takes the lock.
func (d *Device) runWatchdog() {
	d.lock()
	defer d.unlock()
	d.watchdog.armed = false
	type wildcard struct {
		comm    *Comm
		senders Span
	}
	verdicts := map[wildcard]error{} // of noSenderLeft, which visits every member
	for o := range d.unfinished {
		o.suspect()
		switch {
		case !o.watchesSenders():
		case int(o.age) < tune.QueryAge:
			o.age++
			if int(o.age) == tune.QueryAge {
				o.querySenders()
			} else {
				d.watchdog.arm()
			}
		case o.peer == nil:
			w := wildcard{o.comm, o.senders()}
			if _, known := verdicts[w]; !known {
				verdicts[w] = w.comm.noSenderLeft(w.senders)
			}
			o.ageWildcard(verdicts[w])
		}
	}
}

// ageWildcard takes the verdict of noSenderLeft. If this process is a possible sender itself,
// another goroutine may be about to send. It is given some time, which counts only while the
// program waits for the receive or tests it.
func (o *op) ageWildcard(why error) {
	c := o.comm
	if why == nil || o.staysPosted() && HasLeft(why) {
		return
	}
	if c.closed || !o.senders().Has(c.me) || int(o.age) >= tune.QueryAge+tune.SelfSendGrace {
		o.abort(why)
		return
	}
	if o.waiter != nil || o.tested || o.done != nil {
		o.age++
		o.tested = false
	}
	c.dev.watchdog.arm()
}

// noSenderLeft returns the error of a wildcard if a span has other members and none of them can
// send any more, or else nil.
func (c *Comm) noSenderLeft(span Span) error {
	if span.Size == 1 && span.Has(c.me) && !c.closed {
		return nil
	}
	why := errNobodyLeft
	for member := span.Start; span.Has(member); member++ {
		if c.reachable(member) != nil && c.flags[member]&memberClosed == 0 {
			return nil
		}
		if p := c.knownPeer(member); p != nil && p.Unreachable() {
			why = p.Err()
		}
	}
	return why
}
