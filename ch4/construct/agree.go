package construct

import (
	"context"
	"errors"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/internal/fault"
)

// An Agreement runs one communicator's fault-tolerant consensus. Its zero value is ready.
//
// First every member tells every other its vote, and makes a proposal of what it heard.
// Then each in turn sends its proposal to all, who adopt it. From the turn of the first
// member that lives to the end, everybody holds the same one. This rests on a death
// being certain when reported, and costs each member a few messages with every other.
type Agreement struct {
	calls  Sequence
	rounds uint64
}

// An outcome is a byte for the vote, and then a bit for each member that took part.
type outcome []byte

func (o outcome) has(member int) bool { return o[1+member/8]&(1<<(member%8)) != 0 }
func (o outcome) add(member int)      { o[1+member/8] |= 1 << (member % 8) }

// Agree returns whether all the members that took part voted yes. Every member that
// returns gets the same answer, whoever dies meanwhile, and also if c is revoked.
func (a *Agreement) Agree(ctx context.Context, c *ch4.Comm, yes bool) (bool, error) {
	agreed := false
	_, err := a.do(ctx, c, "agree", func(ctx context.Context) (*ch4.Comm, error) {
		o, _, err := a.vote(ctx, c, yes, 0)
		agreed = err == nil && o[0] == 1
		return nil, err
	})
	return err == nil && agreed, err
}

// Shrink returns a communicator of the members that took part, in their order.
func (a *Agreement) Shrink(ctx context.Context, c *ch4.Comm) (*ch4.Comm, error) {
	return a.do(ctx, c, "shrink", func(ctx context.Context) (*ch4.Comm, error) {
		child := c.Device().NewComm()
		o, contexts, err := a.vote(ctx, c, true, child.ID())
		if err == nil {
			err = bindSurvivors(child, c, o, contexts)
		}
		return keep(child, true, err)
	})
}

func bindSurvivors(child, c *ch4.Comm, o outcome, contexts []uint64) error {
	var members []int
	_, second := groups(c)
	boundary := 0
	for member := range contexts {
		if !o.has(member) {
			continue
		}
		if members = append(members, member); member < second.Start {
			boundary++
		}
	}
	if !o.has(c.Me()) {
		return fault.ProcFailed.Errorf("the other ranks have given this one up for dead")
	}
	if c.IsInter() && (boundary == 0 || boundary == len(members)) {
		return fault.ProcFailed.Errorf("nobody is left in the remote group")
	}
	// A member that was heard by others but not here is dead, and needs no id.
	return new(workspace).bind(child, c, label{word: "shrink"}, members, boundary, func(i int) uint64 { return contexts[members[i]] })
}

func (a *Agreement) do(ctx context.Context, c *ch4.Comm, operation string, work func(context.Context) (*ch4.Comm, error)) (*ch4.Comm, error) {
	if err := c.Hold(ch4.Agreement); err != nil {
		return nil, err
	}
	made, err := a.calls.Do(ctx, func(ctx context.Context) (*ch4.Comm, error) {
		defer c.Release()
		return work(ctx)
	})
	if err != nil {
		c.RevokeAfter(operation, err)
	}
	if errors.Is(err, fault.Concurrent) { // and so work will not run
		c.Release()
	}
	return made, err
}

func (a *Agreement) vote(ctx context.Context, c *ch4.Comm, yes bool, id uint64) (outcome, []uint64, error) {
	a.rounds += 2
	v := voting{ctx: ctx, comm: c, tag: ch4.Agreement.Tag(a.rounds)}
	proposal, contexts := v.propose(yes, id)
	v.tag = ch4.Agreement.Tag(a.rounds + 1)
	v.settle(proposal)
	return proposal, contexts, v.err
}

// A voting keeps the first error that is not a member's absence.
type voting struct {
	ctx  context.Context
	comm *ch4.Comm
	tag  ch4.Tag
	err  error
}

func (v *voting) succeeded(err error) bool {
	if err != nil && v.err == nil && !ch4.IsGone(err) {
		v.err = err
	}
	return err == nil
}

func (v *voting) tellAll(data []byte) (wait func()) {
	sends := make([]ch4.Request, v.comm.Members().Size())
	for member := range sends {
		if member != v.comm.Me() {
			sends[member] = v.comm.Isend(datatype.Bytes(data), member, v.tag)
		}
	}
	return func() {
		for i := range sends {
			_, err := sends[i].Finish(v.ctx)
			v.succeeded(err)
		}
	}
}

func (v *voting) hear(member int, data []byte) bool {
	if v.err != nil {
		return false
	}
	status, err := v.comm.Recv(v.ctx, datatype.Bytes(data), member, v.tag)
	if err == nil && status.Bytes != len(data) || errors.Is(err, fault.Truncate) {
		err = fault.Mismatch
	}
	return v.succeeded(err)
}

func (v *voting) propose(yes bool, id uint64) (outcome, []uint64) {
	size := v.comm.Members().Size()
	proposal, contexts := make(outcome, 1+(size+7)/8), make([]uint64, size)
	if yes {
		proposal[0] = 1
	}
	mine := wire.AppendUint64([]byte{proposal[0]}, id)
	defer v.tellAll(mine)()
	theirs := make([]byte, len(mine))
	for member := range size {
		if member == v.comm.Me() {
			copy(theirs, mine)
		} else if !v.hear(member, theirs) {
			continue
		}
		proposal[0] &= theirs[0]
		proposal.add(member)
		contexts[member] = wire.Uint64(theirs[1:])
	}
	return proposal, contexts
}

func (v *voting) settle(proposal outcome) {
	theirs := make(outcome, len(proposal))
	for member := 0; member < v.comm.Members().Size() && v.err == nil; member++ {
		if member == v.comm.Me() {
			v.tellAll(proposal)()
		} else if v.hear(member, theirs) {
			copy(proposal, theirs)
		}
	}
}
