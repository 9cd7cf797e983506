package construct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// This is consensus with a rotating coordinator and a perfect failure detector.
//
// First every member sends every other its vote, and makes a proposal of the votes it got. Then
// each in turn sends its proposal to all, who adopt it. From the turn of the first member
// that gets an answer, everybody who will get one holds the same proposal.
//
// That is so because a member passes over another only if that is certain to be dead. If it
// misses a message for any other reason, it fails at once. It then sends its error in place of
// a proposal, without waiting for its turn, and whoever hears that fails too.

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

// vote returns the outcome, and the votes that this member has heard. The key of a vote is its verdict.
func (a *Agreement) vote(ctx context.Context, c *ch4.Comm, mine record) (outcome, []record, error) {
	if a.dead == nil {
		a.dead = map[int]bool{}
	}
	a.rounds += 2
	v := &voter{Agreement: a, ctx: ctx, comm: c, size: c.Members().Size()}
	v.postReceives()
	proposal, votes := v.propose(mine)
	v.adoptProposals(proposal)
	if v.err != nil {
		go v.finish() // other links may take long to fail, and other members to come
	} else {
		v.finish()
	}
	return proposal, votes, v.err
}

// The two messages that each member sends to every other.
const (
	voteMessage = iota
	proposalMessage
)

// A voter is one member's part in a call. It keeps the first error that is not a death.
type voter struct {
	*Agreement
	ctx  context.Context
	comm *ch4.Comm
	size int
	err  error

	sends    []ch4.Request
	receives []ch4.Request // all the votes, and then all the proposals
	received [][]byte      // likewise
}

func (v *voter) tag(message int) ch4.Tag {
	return ch4.Agreement.Tag(v.rounds + uint64(message))
}

func (v *voter) isPeer(member int) bool { return member != v.comm.Me() && !v.dead[member] }

func (v *voter) fail(err error) { v.err = cmp.Or(v.err, err) }

func (v *voter) postReceives() {
	v.receives = make([]ch4.Request, 2*v.size)
	v.received = make([][]byte, 2*v.size)
	for i := range v.receives {
		if member := i % v.size; v.isPeer(member) {
			v.receives[i] = irecvBytes(v.comm, &v.received[i], member, v.tag(i/v.size))
		}
	}
}

func (v *voter) sendAll(message int, data []byte) {
	for member := range v.size {
		if v.isPeer(member) {
			v.sends = append(v.sends, v.comm.Isend(datatype.Bytes(data), member, v.tag(message)))
		}
	}
}

// finish collects the requests that are left. If a send fails, so does its receive.
func (v *voter) finish() { _ = finishAll(v.ctx, slices.Concat(v.sends, v.receives)) }

// receive returns a member's message, or nil if it is dead or the call has failed.
func (v *voter) receive(message, member int) (data []byte) {
	wanted := message*v.size + member
	for v.err == nil && v.receives[wanted].Live() {
		i, _, err := ch4.WaitAny(v.ctx, len(v.receives), func(i int) *ch4.Request {
			return &v.receives[i]
		})
		v.fail(v.checkReceive(i, err))
	}
	if v.err == nil {
		data, v.received[wanted] = v.received[wanted], nil
	}
	return data
}

// checkReceive takes the result of a receive, and returns why that fails the call, or nil.
func (v *voter) checkReceive(i int, err error) error {
	member := i % v.size
	if err == nil {
		if o := v.received[i]; i >= v.size && len(o) >= 2 && o[0] == votingFailed {
			return fault.Class(o[1]).Errorf("%s", o[2:])
		}
		return nil
	}
	v.received[i] = nil
	if v.dead[member] {
		return nil
	}
	if err = v.comm.ConfirmDeath(member, err); err != nil {
		return fmt.Errorf("%s has no word from %s: %w",
			nameOf(v.comm, v.comm.Me()), nameOf(v.comm, member), err)
	}
	v.dead[member] = true
	return nil
}

func (v *voter) propose(mine record) (outcome, []record) {
	proposal := make(outcome, 1+(v.size+7)/8)
	proposal[0] = votedYes
	votes, me := make([]record, v.size), v.comm.Me()
	votes[me] = mine
	v.sendAll(voteMessage, mem.BytesOf(&mine))
	for member := range votes {
		theirs := &votes[member]
		if member != me && copy(mem.BytesOf(theirs), v.receive(voteMessage, member)) == 0 {
			continue
		}
		if theirs.call != mine.call {
			v.fail(fault.Mismatch.Errorf("of %s and %s, one calls agree and the other shrink",
				nameOf(v.comm, me), nameOf(v.comm, member)))
		}
		proposal[0] &= byte(theirs.key)
		proposal.add(member)
	}
	return proposal, votes
}

func (v *voter) adoptProposals(proposal outcome) {
	for member := range v.size {
		switch theirs := v.receive(proposalMessage, member); {
		case member == v.comm.Me() && v.err != nil:
			v.sendAll(proposalMessage, outcomeOf(v.err))
		case member == v.comm.Me():
			v.sendAll(proposalMessage, slices.Clone(proposal))
		case theirs == nil:
		case len(theirs) == len(proposal):
			copy(proposal, theirs)
		default:
			v.fail(fault.Mismatch.Errorf("the proposal of %s is garbled", nameOf(v.comm, member)))
		}
	}
}
