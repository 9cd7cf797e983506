package ch4

import (
	"github.com/methane/methane/ch4/conn"
)

// Package conn decides when a peer is gone. This file fails the operations that depend on it:
// those under way in Gone, and later receives in checkSenders. Comm.route refuses later sends.
//
// A wildcard receive depends on all its possible senders. The wildcards that are posted when a
// sender fails report that. If there are none, the next one does, and later ones serve the rest.

// Gone implements [conn.Peer]. It fails what depends on the peer.
func (p *peer) Gone() {
	d := p.dev
	if p.pending > 0 {
		for o := range d.unfinished() {
			// A claimed message may hold its data already.
			if o.peer == p && p.GoneFor(o.comm.born) && o.state != opClaimed {
				o.abort(p.Err())
			}
		}
	}
	p.pruneBacklog()
	if p.hasFailed() {
		d.losses++
		p.failWildcards()
	}
	if !d.closing {
		d.armWatchdog() // a wildcard may have lost its last sender
	}
}

// hasFailed reports whether the peer may have had more to send, which will never come.
func (p *peer) hasFailed() bool { return p.Dead() || p.Unreachable() }

func (p *peer) failWildcards() {
	members := map[*Comm]int{} // of memberOf, which visits every member
	for o := range p.dev.unfinished() {
		if !o.waitsUnseen() || o.peer != nil || !o.needsAllSenders() {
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
	if c.lossesSeen == c.dev.losses || !o.needsAllSenders() {
		return nil
	}
	senders := o.senders()
	for member := senders.Start; senders.Has(member); member++ {
		if p := c.knownPeer(member); p != nil && p.hasFailed() && c.flags[member]&memberReported == 0 {
			return o.reportFailure(p, member)
		}
	}
	c.lossesSeen = c.dev.losses
	return nil
}

// needsAllSenders reports whether a wildcard is concerned by the failure of any one sender.
func (o *op) needsAllSenders() bool { return o.tag.Offset() != Service }

// senders returns the members that a wildcard can match.
func (o *op) senders() Span {
	if o.tag.Offset() == user {
		return o.comm.remote
	}
	return Span{0, o.comm.members.Size()}
}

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
