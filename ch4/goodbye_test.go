package ch4

import (
	"errors"
	"testing"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// The goodbye goes by the control socket, and so can overtake the link's last packets.
func TestASendToALeavingPeerFailsOnlyAfterItsLastPackets(t *testing.T) {
	for want, last := range map[error]packet{
		fault.Revoked:     made(packetRevoke, worldID, 0, 0),
		conn.ErrFinalized: made(packetCredit, 0, 0, 0),
	} {
		job, ctx := openJob(t), deadline(t)
		d, leaver := job[0], job[1]
		exchange(t, leaver, d)
		d.lock()
		p := d.world.knownPeer(1)
		p.received-- // as if a packet were still on its way
		closed := make(chan error)
		go func() { closed <- leaver.Close(ctx) }()
		noError(t, d.engine.Until(ctx, p.Leaving))
		d.unlock()

		send := d.world.Isend(datatype.Buffer{}, 1, 0)
		d.lock()
		p.Packet(last.Head, last.body)
		d.engine.PollOnce() // as a real packet comes in a poll, which goes on with the goodbye
		d.unlock()
		if _, err := send.Wait(ctx); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		noError(t, <-closed)
	}
}
