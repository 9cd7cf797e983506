package ch4

import (
	"time"

	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// The layer that runs collectives keeps a Hook with each communicator. The hooks of different
// members talk through active messages, and the device consults its hook wherever the fate of
// an operation on the Collective context depends on what they have told each other.

// A Hook is called with the device's lock held. It must not block, and may call the device
// only through the [Locked] that it is given.
type Hook interface {
	// Receive takes an active message from another member's hook.
	Receive(l Locked, member int, m HookMessage)
	// Resend repeats what a member may have missed while it had no connection to this one.
	Resend(send func(HookMessage))
	// Stalled tells of an operation that has waited long for a member.
	Stalled(l Locked, member int, tag Tag, signature datatype.Signature)
	// Skipped returns why a member takes no part under a tag, or nil. A receive from that
	// member then fails, and a send to it succeeds and is dropped.
	Skipped(member int, tag Tag) error
	// Agree reports whether a receive accepts a message whose signature differs from its own.
	Agree(sent, wanted datatype.Signature) bool
	// Shut tells that the communicator has been closed or revoked. If it returns true, the
	// device holds the communicator on the hook's behalf, until [Comm.Release].
	Shut() (hold bool)
}

// NewHook makes a communicator's hook, when that is first needed. The package that implements
// Hook sets it as the program starts.
var NewHook func(*Comm) Hook

// A HookMessage is an active message about a tag of the Collective context. It arrives after
// all that its sender has sent before.
type HookMessage struct {
	Tag  Tag
	Word uint64
	Text string // clipped to what any link can carry
}

// A SignatureError is a fault.Mismatch: a member's signature was not the one expected.
type SignatureError struct {
	Member    int
	Signature datatype.Signature
}

func (*SignatureError) Error() string { return fault.Mismatch.Error() }
func (*SignatureError) Unwrap() error { return fault.Mismatch }

// Locked is a communicator whose device is locked.
type Locked struct{ c *Comm }

// WithHook calls f with the device's lock held.
func (c *Comm) WithHook(f func(Hook, Locked)) {
	c.dev.lock()
	defer c.dev.unlock()
	c.hasHook()
	f(c.hook, Locked{c})
}

// hasHook makes c's hook, if the program has such a layer.
func (c *Comm) hasHook() bool {
	if c.hook == nil && NewHook != nil {
		c.hook = NewHook(c)
		if c.err != nil {
			c.shut(c.err)
		}
	}
	return c.hook != nil
}

// shut makes new operations fail with err.
func (c *Comm) shut(err error) {
	c.err = err
	if c.hook != nil && c.hook.Shut() {
		c.holds++
	}
}

// Send sends an active message to a member. With AnySource it goes to all, or in a large
// communicator to those that are connected: the others get it through [Hook.Resend].
func (l Locked) Send(member int, m HookMessage) {
	c := l.c
	switch {
	case c.revoked != nil || c.dev.closing:
	case member == AnySource:
		isSmall := c.members.Size() <= tune.FullRelaySize
		c.forOthers(isSmall, func(p *peer, context uint64) { c.sendToHook(p, context, m) })
	case c.reachable(member) != nil:
		c.sendToHook(c.reachable(member), c.contextOf(member), m)
	}
}

func (c *Comm) sendToHook(p *peer, context uint64, m HookMessage) {
	envelope := match.Exact(c.me, m.Tag)
	p.sendControl(packetHook, context, uint64(envelope), m.Word, clipCause(m.Text))
}

// ApplySkips follows a change in the answers of [Hook.Skipped]. It fails the receives that wait
// for a member in vain, and drops the messages that this member will not receive.
func (l Locked) ApplySkips() {
	c := l.c
	c.anySkipped = true
	for o := range c.unfinished {
		if err := c.skipped(o.rank, o.tag); err != nil && o.waitsUnseen() {
			o.abort(err)
		}
	}
	c.dropUnexpectedIf(func(h header) bool { return c.skippedHere(h.envelope.Tag()) })
}

// FailUnmatched fails each unmatched operation on the Collective context for which check
// returns an error.
func (l Locked) FailUnmatched(check func(member int, _ Tag, _ datatype.Signature) error) {
	for o := range l.c.unfinished {
		if !o.isUnmatchedCollective() {
			continue
		}
		if err := check(o.rank, o.tag, o.buf.Signature); err != nil {
			o.abort(err)
		}
	}
}

func (c *Comm) skipped(member int, tag Tag) error {
	if !c.anySkipped || tag.Offset() != Collective {
		return nil
	}
	return c.hook.Skipped(member, tag)
}

// skippedHere is skipped for this process, which is no member yet while c is unbound.
func (c *Comm) skippedHere(tag Tag) bool { return c.bound && c.skipped(c.me, tag) != nil }

// isUnwanted reports whether a send has failed only because its receiver has skipped the
// collective, and has since closed the communicator or its session.
func (o *op) isUnwanted(err error) bool {
	return o.kind.sends() && HasLeft(err) && o.comm.skipped(o.rank, o.tag) != nil
}

func (o *op) isUnmatchedCollective() bool {
	unmatched := o.state == opPosted || o.state == opAwaitingCTS
	return unmatched && o.peer != nil && o.tag.Offset() == Collective
}

// mayStall reports whether the op waits for a member to take its part in a collective.
func (o *op) mayStall() bool {
	return o.isUnmatchedCollective() || o.kind == opAwait && o.state != opDone && o.peer != nil
}

// suspect tells the hook of the op if it still waits after a while.
func (o *op) suspect() {
	if o.suspected || !o.mayStall() {
		return
	}
	o.suspected = true
	d, gen := o.dev, o.gen
	time.AfterFunc(tune.MismatchProbeDelay, func() {
		d.lock()
		defer d.unlock()
		if o.gen == gen && o.mayStall() && !d.closing && o.comm.hasHook() {
			o.comm.hook.Stalled(Locked{o.comm}, o.rank, o.tag, o.buf.Signature)
		}
	})
}
