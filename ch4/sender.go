package ch4

import "fmt"

// A packet names its sender as a member of a communicator. That index reaches programs
// and chooses ops, so it is believed only if the packet came on that member's link.

// couldSend reports whether p may have sent a message with the envelope. Until c is
// bound there is no telling, and then dropForgeries looks again.
func (c *Comm) couldSend(p *peer, e envelope) bool {
	member := e.member()
	r := &c.recent[uint(member)%uint(len(c.recent))]
	return (r.peer == p && r.member == member || c.isMember(p, member)) && (c.remote.Has(member) || e.plane() != user) || !c.bound
}

func (c *Comm) isMember(p *peer, member int) bool {
	return uint(member) < uint(c.members.Size()) && c.knownPeer(member) == p
}

func (p *peer) failForgery(e envelope) {
	p.Fail(fmt.Errorf("malformed envelope %#x: the sender is not member %d", e, e.member()))
}

func (c *Comm) dropForgeries() {
	if c.matcher.waiting == 0 {
		return
	}
	var forged []*message
	c.matcher.endOverflow()
	for _, first := range c.matcher.arrived {
		for msg := first; msg != nil; msg = msg.following(first) {
			if !c.couldSend(msg.peer, msg.envelope) {
				forged = append(forged, msg)
			}
		}
	}
	for _, msg := range forged {
		msg.peer.failForgery(msg.envelope)
		c.matcher.take(msg)
		c.dev.discard(msg, c)
	}
}
