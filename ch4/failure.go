package ch4

import (
	"slices"
)

// failsWildcards reports whether the peer may have had more to send, which will never come.
func (p *peer) failsWildcards() bool { return p.Dead() || p.Unreachable() }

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
	// What was queued before then is moot, and must not cause another call.
	p.backlog.items = slices.DeleteFunc(p.backlog.items[p.backlog.first:], func(out outgoing) bool {
		if out.op != nil {
			return out.op.gen != out.gen || out.op.state != opQueued
		}
		return p.GoneFor(out.gen)
	})
	p.backlog.first = 0
	if p.failsWildcards() {
		d.losses++
		p.failWildcards()
	}
	if !d.closing {
		d.startPatrol() // a wildcard may have lost its last sender
	}
}

func (p *peer) failWildcards() {
	members := map[*Comm]int{}
	for o := range p.dev.unfinished() {
		if !o.listens() || o.peer != nil || !o.mourns() {
			continue
		}
		c := o.comm
		member, known := members[c]
		if !known {
			member = c.memberOf(p)
			members[c] = member
		}
		if senders := o.senders(); senders.Has(member) {
			c.note(member, noteMourned)
			o.status.Source = member - senders.Start
			o.dependOn(p)
			o.abort(p.Err())
		}
	}
}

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
