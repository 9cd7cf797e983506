package construct

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/internal/fault"
)

// First every member tells every other its vote, and makes a proposal of what it heard. Then
// each in turn sends its proposal to all, who adopt it. From the turn of the first member
// that gets an answer, everybody who will get one holds the same proposal.
//
// That is so because a member passes over another only if that is certain to be dead. If it
// misses a message for any other reason, it fails. It still plays its part, so that nobody
// waits for it, but sends its error in place of a proposal, and whoever hears that fails too.

// An outcome is a verdict, and then a bit for each member that took part. After votingFailed
// come the class of an error and its text instead.
type outcome []byte

// The verdicts.
const (
	votedNo = iota
	votedYes
	votingFailed
)

const maxReason = 400 // bytes of an error's text

func (o outcome) has(member int) bool { return o[1+member/8]&(1<<(member%8)) != 0 }
func (o outcome) add(member int)      { o[1+member/8] |= 1 << (member % 8) }

func outcomeOf(err error) outcome {
	class, _ := errors.AsType[fault.Class](err)
	text := strings.Replace(err.Error(), class.Error()+": ", "", 1)
	return append(outcome{votingFailed, byte(class)}, text[:min(len(text), maxReason)]...)
}

// vote returns the outcome, and the context id that each member has offered.
func (a *Agreement) vote(ctx context.Context, c *ch4.Comm, yes bool, id uint64) (outcome, []uint64, error) {
	if a.dead == nil {
		a.dead = map[int]bool{}
	}
	a.rounds += 2
	v := voting{ctx: ctx, comm: c, tag: ch4.Agreement.Tag(a.rounds), dead: a.dead}
	proposal, contexts := v.propose(yes, id)
	v.tag = ch4.Agreement.Tag(a.rounds + 1)
	v.settle(proposal)
	return proposal, contexts, v.err
}

// A voting keeps the first error that is not a member's death.
type voting struct {
	ctx  context.Context
	comm *ch4.Comm
	tag  ch4.Tag
	dead map[int]bool
	err  error
}

func (v *voting) fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

func (v *voting) tellAll(data []byte) (wait func()) {
	sends := make([]ch4.Request, v.comm.Members().Size())
	for member := range sends {
		if member != v.comm.Me() && !v.dead[member] {
			sends[member] = v.comm.Isend(datatype.Bytes(data), member, v.tag)
		}
	}
	return func() {
		for i := range sends {
			_, _ = sends[i].Finish(v.ctx) // if it fails, so does its receive
		}
	}
}

// hear returns a member's message, or nil if there is none or the voting has failed.
func (v *voting) hear(member int, room []byte) []byte {
	status, err := v.comm.Recv(v.ctx, datatype.Bytes(room), member, v.tag)
	switch {
	case v.err != nil:
	case err == nil:
		return room[:status.Bytes]
	case !v.dead[member]:
		if err = v.comm.ConfirmDeath(member, err); err != nil {
			v.fail(fmt.Errorf("%s has no word from %s: %w", v.nameOf(v.comm.Me()), v.nameOf(member), err))
		} else {
			v.dead[member] = true
		}
	}
	return nil
}

// nameOf names a member in words that hold in both groups of an intercommunicator.
func (v *voting) nameOf(member int) string {
	switch _, second := groups(v.comm); {
	case second.Size == 0:
		return fmt.Sprint("rank ", member)
	case second.Has(member):
		return fmt.Sprintf("rank %d of the second group", member-second.Start)
	}
	return fmt.Sprintf("rank %d of the first group", member)
}

func (v *voting) propose(yes bool, id uint64) (outcome, []uint64) {
	size := v.comm.Members().Size()
	proposal, contexts := make(outcome, 1+(size+7)/8), make([]uint64, size)
	if yes {
		proposal[0] = votedYes
	}
	mine := wire.AppendUint64([]byte{proposal[0]}, id)
	defer v.tellAll(mine)()
	room := make([]byte, len(mine))
	for member := range size {
		theirs := mine
		if member != v.comm.Me() {
			theirs = v.hear(member, room)
		}
		if theirs == nil {
			continue
		}
		if len(theirs) != len(mine) || (wire.Uint64(theirs[1:]) == noContext) != (id == noContext) {
			v.fail(fault.Mismatch.Errorf("of %s and %s, one calls agree and the other shrink", v.nameOf(v.comm.Me()), v.nameOf(member)))
			continue
		}
		proposal[0] &= theirs[0]
		proposal.add(member)
		contexts[member] = wire.Uint64(theirs[1:])
	}
	return proposal, contexts
}

func (v *voting) settle(proposal outcome) {
	room := make([]byte, max(len(proposal), 2+maxReason))
	for member := range v.comm.Members().Size() {
		if member == v.comm.Me() {
			mine := proposal
			if v.err != nil {
				mine = outcomeOf(v.err)
			}
			v.tellAll(mine)()
			continue
		}
		switch theirs := v.hear(member, room); {
		case theirs == nil:
		case len(theirs) >= 2 && theirs[0] == votingFailed:
			v.fail(fault.Class(theirs[1]).Errorf("%s", theirs[2:]))
		case len(theirs) == len(proposal):
			copy(proposal, theirs)
		default:
			v.fail(fault.Mismatch.Errorf("the proposal of %s is garbled", v.nameOf(member)))
		}
	}
}
