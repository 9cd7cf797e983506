package dynamic

import (
	"context"
	"encoding/json"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// Intercomm joins c's group to another, whose leader is remoteLeader in bridge. Only
// this group's leader reads bridge, remoteLeader and tag.
func Intercomm(ctx context.Context, c *coll.Comm, leader int, bridge *ch4.Comm, remoteLeader int, tag int32) (*ch4.Comm, error) {
	return join(ctx, c, "intercomm", leader, nil, func() channel {
		switch {
		case bridge == nil || bridge.Device() != c.Device():
			return broken{fault.Arg.Errorf("the bridge is not a communicator of this session")}
		case remoteLeader < 0 || remoteLeader >= bridge.Remote().Size || bridge.Remote().Start+remoteLeader == bridge.Me():
			return broken{fault.Rank.Errorf("the remote leader %d is not another rank of %s", remoteLeader, bridge.Name())}
		case tag < 0:
			return broken{fault.Tag.Errorf("%d is negative", tag)}
		}
		if err := bridge.Hold(ch4.Creation); err != nil {
			return broken{err}
		}
		return &bridgeChannel{bridge, bridge.Remote().Start + remoteLeader, ch4.Creation.Tag(uint64(tag))}
	})
}

type bridgeChannel struct {
	comm   *ch4.Comm
	member int
	tag    ch4.Tag
}

func (b *bridgeChannel) leads() bool { return b.comm.Me() < b.member }

func (b *bridgeChannel) swap(ctx context.Context, mine parts) (theirs parts, err error) {
	out, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	send := b.comm.Isend(datatype.Bytes(out), b.member, b.tag)
	msg, status, err := b.comm.Mprobe(ctx, b.member, b.tag)
	if err == nil {
		in := make([]byte, min(status.Bytes, control.MaxMessage))
		if _, err = msg.Recv(ctx, datatype.Bytes(in)); err == nil {
			err = json.Unmarshal(in, &theirs)
		}
	}
	if err != nil {
		b.comm.RevokeAfter("intercomm", err) // which ends the send
	}
	if _, sendErr := send.Finish(ctx); err == nil {
		err = sendErr
	}
	return theirs, err
}

func (b *bridgeChannel) end(err error) bool {
	if err != nil { // or the other leader would wait for the next round
		b.comm.RevokeAfter("intercomm", err)
	}
	b.comm.Release()
	return false
}
