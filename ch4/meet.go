package ch4

import (
	"context"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/internal/tune"
)

// This file is what core/dynamic needs of the address tables, to join jobs and to separate them.

// A Card is all that a process of another job needs to reach this one.
type Card = conn.Card

// Card returns this process's card. If other hosts are to use it, the device starts
// to listen on the network.
func (d *Device) Card(otherHosts bool) (Card, error) { return d.conns.Card(otherHosts) }

// Meet returns the group of the processes with the given cards, and holds their jobs'
// tables until [Device.ReleaseGroup].
//
// A process must meet a peer before it lets the peer know a context id. Then a goodbye
// can concern only older communicators, and a call from a job that is not held can be
// turned away. For the same reason, Meet waits for goodbyes that are under way.
func (d *Device) Meet(ctx context.Context, cards []Card) (av.Group, error) {
	d.lock()
	defer d.unlock()
	if d.closing {
		return av.Group{}, ErrSessionClosed
	}
	group, err := d.conns.Meet(cards)
	if err != nil {
		return av.Group{}, err
	}
	if err := d.engine.Until(ctx, func() bool { return d.conns.Settled(group) }); err != nil {
		d.conns.Release(group)
		return av.Group{}, err
	}
	return group, nil
}

// ReleaseGroup ends the hold that Meet took.
func (d *Device) ReleaseGroup(group av.Group) {
	d.lock()
	defer d.unlock()
	d.conns.Release(group)
}

// ConnectRemote connects to the ranks of other jobs in the remote group, which do the same.
// No launcher can say whether such a rank finalized or died, so only a connection
// lets a wildcard receive tell. Large groups do without, and connect on first use.
func (c *Comm) ConnectRemote() {
	d := c.dev
	d.lock()
	defer d.unlock()
	if c.local.Size*c.remote.Size > tune.MeetPairs && min(c.local.Size, c.remote.Size) > 1 {
		return
	}
	for rank := range c.remote.Size {
		// A peer that has said goodbye since c's context id was reserved may have closed c already.
		if p := c.reachable(c.remote.Start + rank); p != nil && p.OtherJob() && !p.GoneFor(c.reserved) {
			p.ExpectCall()
			p.sendControl(packetCredit, 0, 0, 0, "") // an empty packet, which needs a connection
		}
	}
}

// Jobs returns the jobs that c's members belong to.
func (c *Comm) Jobs() []av.JobID {
	c.dev.lock()
	defer c.dev.unlock()
	return c.dev.conns.Jobs(c.members)
}

// Holds reports whether a communicator of this rank has members of a job.
func (d *Device) Holds(job av.JobID) bool {
	d.lock()
	defer d.unlock()
	return d.conns.Holds(job)
}
