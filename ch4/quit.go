package ch4

import (
	"maps"

	"github.com/methane/methane/internal/fault"
)

// A member that cannot take part in one collective may quit it, which unlike a revocation
// leaves the communicator usable. It tells the others, after all that it has sent so far.
// From then on, under that collective's tag:
//
//   - a receive from it fails, unless the message has come already, and so does a wait for
//     it on a region;
//   - a send to it succeeds, and is dropped, even if it has closed the communicator by then.

// Turns is how many tags of the Collective plane, from 0 on and wrapping round, number a
// communicator's collectives. A member that quits one of those has also left all before
// it, so one record for each member is enough. Any other tag stands alone.
const Turns = 1 << 29

// A QuitError is a fault.Mismatch: a member that this one depends on has quit the collective.
type QuitError struct{ Reason string }

func (e *QuitError) Error() string { return fault.Mismatch.Error() + ": " + e.Reason }
func (*QuitError) Unwrap() error   { return fault.Mismatch }

// A quit is the last collective of a series that a member has quit.
type quit struct {
	tag Tag
	err *QuitError
}

// series returns the key of a member's record for a tag of the Collective plane.
func series(member int, tag Tag) envelope {
	if uint32(tag) < Turns {
		tag = Collective.Tag(0)
	}
	return exactEnvelope(member, tag)
}

// turnsFrom counts the collectives from one tag on to another.
func turnsFrom(from, to Tag) uint32 { return uint32(to-from) % Turns }

// hasQuit returns why a member takes no part under a tag, or nil.
func (c *Comm) hasQuit(member int, tag Tag) error {
	if c.quits == nil || tag.plane() != Collective {
		return nil
	}
	if q, ok := c.quits[series(member, tag)]; ok && turnsFrom(tag, q.tag) < Turns/2 {
		return q.err
	}
	return nil
}

// isQuitHere is hasQuit for this process, which is no member yet while c is unbound.
func (c *Comm) isQuitHere(tag Tag) bool { return c.bound && c.hasQuit(c.me, tag) != nil }

// isUnwanted reports whether a send has failed only because its receiver has quit, and has
// since closed the communicator or its session.
func (o *op) isUnwanted(err error) bool {
	return o.kind.sends() && HasLeft(err) && o.comm.hasQuit(o.rank, o.tag) != nil
}

// Quit ends this member's part under a tag of the Collective plane. The caller holds c, and
// must still see its own operations under that tag to their end.
func (c *Comm) Quit(tag Tag, reason string) {
	c.dev.lock()
	defer c.dev.unlock()
	if c.revoked != nil || c.dev.closing {
		return
	}
	q := quit{tag, &QuitError{clipCause(reason)}}
	c.noteQuit(c.me, q)
	for p, context := range c.audience(c.members.Size() <= fullRelaySize) {
		p.tellQuit(context, c.me, q)
	}
	for _, msg := range c.matcher.unexpectedOn(Collective) {
		if c.isQuitHere(msg.envelope.tag()) {
			c.matcher.take(msg)
			c.dev.discard(msg, c)
		}
	}
}

func (c *Comm) noteQuit(member int, q quit) {
	if c.quits == nil {
		c.quits = map[envelope]quit{}
	}
	c.quits[series(member, q.tag)] = q
}

func (p *peer) tellQuit(context uint64, me int, q quit) {
	p.tell(packetQuit, context, uint64(exactEnvelope(me, q.tag)), 0, q.err.Reason)
}

// retellQuits is for a peer that may have had no connection when they were told.
func (c *Comm) retellQuits(p *peer, context uint64) {
	for key, q := range c.quits {
		if c.bound && key.member() == c.me {
			p.tellQuit(context, c.me, q)
		}
	}
}

// quitBy takes a member's news.
func (c *Comm) quitBy(by envelope, reason string) {
	c.noteQuit(by.member(), quit{by.tag(), &QuitError{reason}})
	for o := range c.unfinished() {
		if !o.listens() || o.rank != by.member() {
			continue
		}
		if err := c.hasQuit(o.rank, o.tag); err != nil {
			o.abort(err)
		}
	}
}

// ExpireQuitsEvery is the most turns that may pass between calls of [Comm.ExpireQuits].
const ExpireQuitsEvery = Turns / 8

// ExpireQuits forgets the quits that are long before the present turn, since their tags will
// come round again.
func (c *Comm) ExpireQuits(now Tag) {
	c.dev.lock()
	defer c.dev.unlock()
	maps.DeleteFunc(c.quits, func(_ envelope, q quit) bool {
		age := turnsFrom(q.tag, now)
		return uint32(q.tag) < Turns && ExpireQuitsEvery <= age && age < Turns/2
	})
}
