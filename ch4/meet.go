package ch4

import (
	"context"
	"net/netip"
	"slices"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// A Card is all that a process of another job needs to reach this one.
type Card struct {
	Name    av.Name
	JobSize int
	Secret  control.Secret
	Addrs   []netip.AddrPort `json:",omitempty"`
}

// Card returns this process's card. If other hosts are to use it, the device starts
// to listen on the network.
func (d *Device) Card(otherHosts bool) (card Card, err error) {
	card = Card{Name: d.self.name, JobSize: d.cfg.Size, Secret: d.cfg.Secret}
	if otherHosts {
		card.Addrs, err = d.listener.Expose()
	}
	return card, err
}

// Meet returns the group of the processes with the given cards, and holds their jobs'
// tables until [Device.Unhold].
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
	handles := make([]av.Handle, len(cards))
	tables := map[*table]struct{}{}
	defer func() {
		for t := range tables {
			if !t.Held() {
				d.leave(t)
			}
		}
	}()
	for i, card := range cards {
		if t := d.tables.Find(card.Name.Job); t != nil && t.Secret != card.Secret {
			return av.Group{}, fault.Port.Errorf("a peer claims to be of a known job, but lacks its secret")
		}
		t, err := d.tables.Meet(card.Name.Job, card.JobSize)
		if err != nil {
			return av.Group{}, fault.Port.Errorf("%w", err)
		}
		tables[t] = struct{}{}
		if card.Name.Rank < 0 || int(card.Name.Rank) >= card.JobSize {
			return av.Group{}, fault.Port.Errorf("a peer claims rank %d in a job of %d", card.Name.Rank, card.JobSize)
		}
		if t != d.self.table {
			if t.Secret = card.Secret; len(card.Addrs) > 0 {
				d.peerOf(t, card.Name.Rank).addrs = card.Addrs
			}
		}
		handles[i] = t.Handle(card.Name.Rank)
	}
	group := av.NewGroup(len(handles), func(i int) av.Handle { return handles[i] })
	if err := d.tables.Hold(group); err != nil {
		return av.Group{}, err
	}
	jobs := slices.Collect(d.tables.Of(group))
	if err := d.until(ctx, func() bool { return d.settledWith(jobs) }); err != nil {
		d.tables.Release(group, d.leave)
		return av.Group{}, err
	}
	return group, nil
}

// Unhold ends the hold that Meet took.
func (d *Device) Unhold(group av.Group) {
	d.lock()
	defer d.unlock()
	d.tables.Release(group, d.leave)
}

// maxGreetings bounds the connections that two groups make when they meet.
const maxGreetings = 4096

// Greet connects to the ranks of other jobs in the remote group, which do the same.
// No launcher can say whether such a rank finalized or died, so only a connection
// lets a wildcard receive tell. Large groups do without, and connect on first use.
func (c *Comm) Greet() {
	d := c.dev
	d.lock()
	defer d.unlock()
	if c.local.Size*c.remote.Size > maxGreetings && min(c.local.Size, c.remote.Size) > 1 {
		return
	}
	for rank := range c.remote.Size {
		// One that has said goodbye since it could know our id may be done with c already.
		if p := c.reachable(c.remote.Start + rank); p != nil && p.table != d.self.table && p.partedAt <= c.reserved {
			p.greeted = true
			p.tell(packetCredit, 0, 0, 0, "")
		}
	}
}
