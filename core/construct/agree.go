package construct

import (
	"context"
	"errors"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
)

// An Agreement runs one communicator's fault-tolerant consensus, which vote.go describes.
// Its zero value is ready.
type Agreement struct {
	calls  Sequence
	rounds uint64
	dead   map[int]bool // the members whose deaths have been confirmed
}

// Agree returns whether all members voted yes, apart from those that are known to have died.
// Every member that gets an answer gets the same, whoever dies meanwhile, and also if c is
// revoked. A member that cannot be reached, or has left, is an error.
func (a *Agreement) Agree(ctx context.Context, c *ch4.Comm, yes bool) (bool, error) {
	agreed := false
	_, err := a.do(ctx, c, "agree", func(ctx context.Context) (*ch4.Comm, error) {
		o, _, err := a.vote(ctx, c, yes, noContext)
		agreed = err == nil && o[0] == votedYes
		return nil, err
	})
	return err == nil && agreed, err
}

// Shrink is like Agree, and returns a communicator of the members that took part, in their order.
func (a *Agreement) Shrink(ctx context.Context, c *ch4.Comm) (*ch4.Comm, error) {
	return a.do(ctx, c, "shrink", func(ctx context.Context) (*ch4.Comm, error) {
		child := c.Device().NewComm()
		o, contexts, err := a.vote(ctx, c, true, child.ID())
		if err == nil {
			err = bindSurvivors(child, c, o, contexts)
		}
		return result(child, err)
	})
}

func bindSurvivors(child, c *ch4.Comm, o outcome, contexts []uint64) error {
	var members []int
	var s scratch
	_, second := spans(c)
	boundary := 0
	for member := range contexts {
		if !o.has(member) {
			continue
		}
		// The id is missing if only others heard the member's vote. It is dead then, and needs none.
		members, s.shape.Contexts = append(members, member), append(s.shape.Contexts, contexts[member])
		if member < second.Start {
			boundary++
		}
	}
	if !o.has(c.Me()) {
		return fault.ProcFailed.Errorf("the other ranks have given this one up for dead")
	}
	if c.IsInter() && (boundary == 0 || boundary == len(members)) {
		return fault.ProcFailed.Errorf("nobody is left in the remote group")
	}
	return s.bind(child, c, label{word: "shrink"}, members, boundary)
}

func (a *Agreement) do(ctx context.Context, c *ch4.Comm, operation string, work Work) (*ch4.Comm, error) {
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
