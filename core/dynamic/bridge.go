package dynamic

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/internal/fault"
)

// Intercomm joins c's group to another, whose leader is remoteLeader in bridge. Only
// this group's leader reads bridge, remoteLeader and tag.
func Intercomm(ctx context.Context, c *coll.Comm, leader int, bridge *construct.Parent, remoteLeader int, tag int32) (*ch4.Comm, error) {
	return join(ctx, c, "intercomm", leader, nil, func() channel {
		if bridge == nil || bridge.Comm.Device() != c.Device() {
			return failedChannel{fault.Arg.Errorf("the bridge is not a communicator of this session")}
		}
		leaders, err := leadersIn(bridge.Comm, remoteLeader)
		if err == nil && tag < 0 {
			err = fault.Tag.Errorf("%d is negative", tag)
			bridge.Fail(leaders, err)
		}
		if err != nil {
			return failedChannel{err}
		}
		call, err := bridge.Begin(leaders, uint64(tag))
		if err != nil {
			return failedChannel{err}
		}
		return &bridgeChannel{ctx: ctx, call: call, me: leaders[0], other: leaders[1]}
	})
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
		return nil, fault.Rank.Errorf("the remote leader %d is not another rank of %s", remoteLeader, bridge.Name())
	}
	return []int{bridge.Me(), other}, nil
}

// A bridgeChannel joins two leaders through a communicator that has both.
type bridgeChannel struct {
	ctx       context.Context
	call      *construct.GroupCall
	me, other int
	used      bool
}

func (b *bridgeChannel) leads() bool { return b.me < b.other }

func (b *bridgeChannel) swap(ctx context.Context, mine parts) (theirs parts, _ error) {
	b.used = true
	data, err := json.Marshal(mine)
	if err == nil {
		data, err = b.call.Sendrecv(ctx, data, b.other, b.other)
	}
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &theirs)
	return theirs, err
}

func (b *bridgeChannel) end(err error) bool {
	if !b.used && errors.Is(err, fault.Arg) { // a rank of this group had a bad argument
		b.call.Fail(err)
	} else {
		// If the last send fails, so does the other group, and with it the new communicator.
		_ = b.call.End(b.ctx, "intercomm", err)
	}
	return false
}
