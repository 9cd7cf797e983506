package ch4

import (
	"errors"
	"slices"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/netmod"
)

// Only the control socket declares a peer dead: the kernel closes it with the
// process, and keeps it open however busy or stopped the process is.

// Fail implements [netmod.Sink]. A broken link takes its control socket along, so
// that both sides see a death, on the usual path, unless it only lacked a descriptor or a path.
func (p *peer) Fail(err error) {
	// After our ack the peer may close its end at any moment.
	if p.conn == nil || p.bye.acknowledged || p.bye.broken != nil {
		return
	}
	p.bye.broken = err
	if errors.Is(err, netmod.ErrNoPath) {
		p.sayUnreachable(err)
	} else if shortage.Is(err) {
		p.sayUnreachable(shortage.Cause(err)) // the link's own error calls it a death
	}
	p.conn.Close()
}

func (p *peer) sayUnreachable(cause error) {
	reason := p.dev.errorForPeer(cause)
	p.bye.broken = reason
	p.say(notice{Unreachable: reason})
}

var errConnectionLost = errors.New("connection lost")

// die handles the end of a control socket that no goodbye explains.
func (p *peer) die(cause error) {
	if p.bye.broken != nil {
		cause = p.bye.broken
	} else if control.HungUp(cause) {
		cause = errConnectionLost
	}
	epoch := p.epoch
	p.fetchLastPackets()
	if p.epoch != epoch {
		return // the goodbye was complete after all
	}
	if p.bye.theirs.Final && p.bye.acknowledged {
		p.hangUp()
		return
	}
	if _, alive := errors.AsType[peerError](cause); alive {
		p.giveUp(cause)
		return
	}
	p.lose(fault.ProcFailed.Errorf("%w", cause), true)
}

// lose parts from a peer for good. It is dead if it is known not to have finalized.
func (p *peer) lose(why error, dead bool) {
	d := p.dev
	p.part(forever, why)
	p.dead = dead
	if p.failsWildcards() {
		d.losses++
		p.failWildcards()
	}
	p.hangUp()
}

// failsWildcards reports whether the peer may have had more to send, which will never come.
func (p *peer) failsWildcards() bool { return p.dead || p.unreachable != nil }

// part fails what depends on the peer in communicators born before the given time.
func (p *peer) part(at uint64, why error) {
	d := p.dev
	p.partedAt, p.parted = max(p.partedAt, at), why
	p.greeted = false
	if p.pending > 0 {
		for o := range d.unfinished() {
			// A claimed message may hold its data already.
			if o.peer == p && o.comm.born < at && o.state != opClaimed {
				o.abort(why)
			}
		}
	}
	// What was queued before then is moot, and must not cause another call.
	p.backlog.items = slices.DeleteFunc(p.backlog.items[p.backlog.first:], func(out outgoing) bool {
		if out.op != nil {
			return out.op.gen != out.gen || out.op.state != opQueued
		}
		return out.gen < at
	})
	p.backlog.first = 0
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
			o.abort(p.parted)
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
		if p := c.knownPeer(span.Start + rank); p != nil && p.dead {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
