package coll

import (
	"maps"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/core/region"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// The hooks of a communicator's members send each other two active messages:
//
//	skip            "I take no part under this tag", with the reason as its text
//	mismatch probe  "I have long waited under this tag", with the fingerprint as its word
//
// A skip, unlike a revocation, leaves the communicator usable. A probe is needed because ranks
// that have called different collectives may wait for each other without any message meeting
// a receive.

// A hook is what the device keeps of a communicator's collectives. The device's lock guards its maps.
type hook struct {
	gate
	comm   *ch4.Comm
	skips  map[skipKey]ch4.HookMessage
	probes map[int]ch4.HookMessage // the last from each member
}

func init() {
	ch4.NewHook = func(c *ch4.Comm) ch4.Hook { return &hook{comm: c} }
}

func withHook(c *ch4.Comm, f func(*hook, ch4.Locked)) {
	c.WithHook(func(h ch4.Hook, l ch4.Locked) { f(h.(*hook), l) })
}

const (
	// turns is how many tags, from 0 on and wrapping round, number a communicator's collectives.
	turns = region.UnskippedTag
	// expireEvery is the most turns that may pass between calls of expire.
	expireEvery = turns / 8
)

// turnsFrom counts the collectives from one tag on to another.
func turnsFrom(from, to ch4.Tag) uint32 { return uint32(to-from) % turns }

// A member that skips a numbered collective has also left all before it, so one record serves
// for all those tags. Any other tag has a record of its own.
type skipKey struct {
	member int
	tag    uint32
}

func keyOf(member int, tag ch4.Tag) skipKey {
	if uint32(tag) < turns {
		return skipKey{member, 0}
	}
	return skipKey{member, uint32(tag)}
}

// A skipError is a fault.Mismatch: a member that this one depends on has skipped the collective.
type skipError string

func (e skipError) Error() string { return fault.Mismatch.Error() + ": " + string(e) }
func (skipError) Unwrap() error   { return fault.Mismatch }

// sendSkip ends this member's part under a tag. The caller holds c, and must still see its own
// operations under that tag to their end.
func sendSkip(c *ch4.Comm, tag ch4.Tag, reason string) {
	withHook(c, func(h *hook, l ch4.Locked) {
		m := ch4.HookMessage{Tag: tag, Text: reason}
		l.Send(ch4.AnySource, m)
		h.Receive(l, c.Me(), m)
	})
}

func (h *hook) Receive(l ch4.Locked, member int, m ch4.HookMessage) {
	if h.skips == nil {
		h.skips, h.probes = map[skipKey]ch4.HookMessage{}, map[int]ch4.HookMessage{}
	}
	if m.Word == 0 {
		h.skips[keyOf(member, m.Tag)] = m
		l.ApplySkips()
	} else {
		h.probes[member] = m
		l.FailUnmatched(h.contradiction)
	}
}

func (h *hook) Resend(send func(ch4.HookMessage)) {
	for key, m := range h.skips {
		if key.member == h.comm.Me() {
			send(m)
		}
	}
}

func (h *hook) Skipped(member int, tag ch4.Tag) error {
	if m, ok := h.skips[keyOf(member, tag)]; ok && turnsFrom(tag, m.Tag) < turns/2 {
		return skipError(m.Text)
	}
	return nil
}

func (h *hook) Stalled(l ch4.Locked, member int, tag ch4.Tag, signature datatype.Signature) {
	if algo.Fingerprint(signature).Purpose() != 0 {
		l.Send(member, ch4.HookMessage{Tag: tag, Word: uint64(signature)})
		l.FailUnmatched(h.contradiction)
	}
}

// contradiction returns an error if some member has probed with another collective under the same tag.
func (h *hook) contradiction(tag ch4.Tag, signature datatype.Signature) error {
	mine := algo.Fingerprint(signature)
	for member, m := range h.probes {
		if m.Tag == tag && mine.Purpose() != 0 && mine.Contradicts(algo.Fingerprint(m.Word)) {
			return &ch4.SignatureError{Member: member, Signature: datatype.Signature(m.Word)}
		}
	}
	return nil
}

func (*hook) Agree(sent, wanted datatype.Signature) bool {
	return algo.Fingerprint(sent).Matches(algo.Fingerprint(wanted))
}

// expire forgets the skips and probes of turns long past, since their tags will come round again.
func expire(c *ch4.Comm, now ch4.Tag) {
	isOld := func(m ch4.HookMessage) bool {
		age := turnsFrom(m.Tag, now)
		return uint32(m.Tag) < turns && expireEvery <= age && age < turns/2
	}
	withHook(c, func(h *hook, _ ch4.Locked) {
		maps.DeleteFunc(h.skips, func(_ skipKey, m ch4.HookMessage) bool { return isOld(m) })
		maps.DeleteFunc(h.probes, func(_ int, m ch4.HookMessage) bool { return isOld(m) })
	})
}
