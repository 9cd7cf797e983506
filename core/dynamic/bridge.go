package dynamic

import (
	"context"
	"errors"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/internal/fault"
)

// Intercomm joins c's group to another, whose leader is remoteLeader in bridge. Only
// this group's leader reads bridge, remoteLeader and tag.
func Intercomm(
	ctx context.Context, c *coll.Comm, leader int, bridge *construct.Parent, remoteLeader int, tag int32,
) (*ch4.Comm, error) {
	b := &bridgeChannel{ctx: ctx}
	if c.Rank() == leader && !c.IsInter() {
		b.err = b.begin(c, bridge, remoteLeader, tag)
	}
	return join(ctx, c, "intercomm", leader, b, nil)
}

// FailIntercomm takes the place of [Intercomm] towards the other group, for a leader that has a
// bad argument. It does nothing if remoteLeader is the bad one.
func FailIntercomm(bridge *construct.Parent, remoteLeader int, cause error) {
	if leaders, err := leadersIn(bridge.Comm, remoteLeader); err == nil {
		bridge.Fail(leaders, cause)
	}
}

// leadersIn returns the member indices of this leader and of the other.
func leadersIn(bridge *ch4.Comm, remoteLeader int) ([]int, error) {
	other := bridge.Remote().Start + remoteLeader
	if !bridge.Remote().Has(other) || other == bridge.Me() {
		return nil, fault.Rank.Errorf("the remote leader %d is not another rank of %s",
			remoteLeader, bridge.Name())
	}
	return []int{bridge.Me(), other}, nil
}

// A bridgeChannel joins two leaders through a communicator that has both.
type bridgeChannel struct {
	ctx     context.Context
	leaders []int                // this one, and the other
	call    *construct.GroupCall // nil unless it has begun
	err     error                // why it has not
	used    bool
}

func (b *bridgeChannel) begin(
	c *coll.Comm, bridge *construct.Parent, remoteLeader int, tag int32,
) (err error) {
	if bridge == nil || bridge.Comm.Device() != c.Device() {
		return fault.Arg.Errorf("the bridge is not a communicator of this session")
	}
	b.leaders, err = leadersIn(bridge.Comm, remoteLeader)
	switch {
	case err != nil:
	case tag < 0:
		err = fault.Tag.Errorf("%d is negative", tag)
		bridge.Fail(b.leaders, err)
	default:
		b.call, err = bridge.Begin(b.leaders, uint64(tag))
	}
	return err
}

func (b *bridgeChannel) leads() bool { return b.leaders[0] < b.leaders[1] }

func (b *bridgeChannel) swap(ctx context.Context, mine parts) (parts, error) {
	if b.err != nil {
		return nil, b.err
	}
	b.used = true
	return b.call.Sendrecv(ctx, mine, b.leaders[1], b.leaders[1])
}

func (b *bridgeChannel) end(err error) {
	switch {
	case b.call == nil:
	case !b.used && (errors.Is(err, fault.Arg) || errors.Is(err, fault.Closed)):
		b.call.Fail(err) // this group had a bad argument
	default:
		// If the last send fails, so does the other group, and with it the new communicator.
		_ = b.call.End(b.ctx, "intercomm", err)
	}
}
