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
	mine := record{call: agreeing, key: votedNo}
	if yes {
		mine.key = votedYes
	}
	var decided outcome
	_, err := a.do(ctx, c, "agree", func(ctx context.Context) (_ *ch4.Comm, err error) {
		decided, _, err = a.vote(ctx, c, mine)
		return nil, err
	})
	return err == nil && decided[0] == votedYes, err
}

// Shrink is like Agree, and returns a communicator of the members that took part, in their order.
func (a *Agreement) Shrink(ctx context.Context, c *ch4.Comm) (*ch4.Comm, error) {
	return a.do(ctx, c, "shrink", func(ctx context.Context) (*ch4.Comm, error) {
		child := c.Device().NewComm()
		decided, votes, err := a.vote(ctx, c, record{call: shrinking, context: child.ID()})
		if err == nil {
			err = bindSurvivors(child, c, decided, votes)
		}
		return result(child, err)
	})
}

// bindSurvivors may lack the vote of a member that took part, if only others heard it. That
// member is dead then, and needs no context id.
func bindSurvivors(child, c *ch4.Comm, decided outcome, votes []record) error {
	if !decided.has(c.Me()) {
		return fault.ProcFailed.Errorf("the other ranks have given this one up for dead")
	}
	for member := range votes {
		if !decided.has(member) {
			votes[member].color = -1
		}
	}
	s := scratch{records: votes}
	err := s.bindColor(child, c, label{word: "shrink"}, &votes[c.Me()])
	if err == nil && child.Members().Size() == 0 {
		return fault.ProcFailed.Errorf("nobody is left in the remote group")
	}
	return err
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
