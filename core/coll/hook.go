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
// a receive. It shows a mismatch if its sender is in another collective under the same tag, or
// has gone on to a later one while the receiver still waits for it. So a member that has long
// waited also answers the probes of those that are behind it.

// A hook is what the device keeps of a communicator's collectives. The device's lock guards its maps.
type hook struct {
	gate
	comm   *ch4.Comm
	skips  map[skipKey]ch4.HookMessage
	probes map[int]ch4.HookMessage // the last from each member, and this one's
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

// precedes reports whether both tags number collectives, and the first is the earlier.
func precedes(first, second ch4.Tag) bool {
	numbered := uint32(first) < turns && uint32(second) < turns
	return numbered && first != second && turnsFrom(first, second) < turns/2
}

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
		h.skips = map[skipKey]ch4.HookMessage{}
		h.probes = map[int]ch4.HookMessage{}
	}
	if m.Text != "" {
		h.skips[keyOf(member, m.Tag)] = m
		l.ApplySkips()
		return
	}
	h.probes[member] = m
	if own, ok := h.probes[h.comm.Me()]; ok && precedes(m.Tag, own.Tag) {
		l.Send(member, own)
	}
	l.FailUnmatched(h.contradiction)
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
	probe := ch4.HookMessage{Tag: tag, Word: uint64(signature)}
	l.Send(member, probe)
	if h.probes[h.comm.Me()].Tag != tag { // once in each collective
		for behind, m := range h.probes {
			if precedes(m.Tag, tag) {
				l.Send(behind, probe)
			}
		}
	}
	h.Receive(l, h.comm.Me(), probe)
}

// contradiction returns an error if the probes show that a message to or from peer will never be matched.
func (h *hook) contradiction(peer int, tag ch4.Tag, signature datatype.Signature) error {
	mine := algo.Fingerprint(signature)
	for member, m := range h.probes {
		theirs := algo.Fingerprint(m.Word)
		known := mine.Purpose() != 0 && theirs.Purpose() != 0 // a setup step has none
		switch {
		case m.Tag == tag && known && mine.Contradicts(theirs):
			return &ch4.SignatureError{Member: member, Signature: datatype.Signature(theirs)}
		case member == peer && precedes(tag, m.Tag) && h.Skipped(peer, tag) == nil:
			return fault.Mismatch.Errorf("rank %d called %s, and waits for %s, which has gone on to %s",
				h.comm.Rank(), describe(mine), nameOf(h.comm, peer), describe(theirs))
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
		return precedes(m.Tag, now) && turnsFrom(m.Tag, now) >= expireEvery
	}
	withHook(c, func(h *hook, _ ch4.Locked) {
		maps.DeleteFunc(h.skips, func(_ skipKey, m ch4.HookMessage) bool { return isOld(m) })
		maps.DeleteFunc(h.probes, func(_ int, m ch4.HookMessage) bool { return isOld(m) })
	})
}
