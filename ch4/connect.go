package ch4

import (
	"time"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/conn"
)

// Package conn makes and ends connections. This file is the device's side of that: it starts the
// connection manager, and implements [conn.Peer], except for what peer.go, failure.go and files.go do.

// openConns returns the ranks of the device's own job, of which it can reach itself already.
func (d *Device) openConns() (world av.Group, err error) {
	newPeer := func() conn.Peer { return &peer{dev: d, account: d.store.pool.NewAccount()} }
	if world, err = d.conns.Init(d.cfg.Config, &d.engine, newPeer); err != nil {
		return world, err
	}
	d.self, err = d.peerOf(world.Handle(d.cfg.Rank))
	d.loop.sink, d.loop.engine = d.self, &d.engine
	d.self.LinkUp(&d.loop, d.self.InitialCredit(), false)
	d.self.ready = true
	return world, err
}

// peerOf returns the record of a process. It fails if the handle is stale.
func (d *Device) peerOf(h av.Handle) (*peer, error) {
	entry, err := d.conns.Peer(h)
	p, _ := entry.(*peer)
	return p, err
}

// countNeighbour tells the engine of a rank of another job that competes for this host's cores.
func (p *peer) countNeighbour(change int) {
	if p.Process().Neighbour {
		p.dev.engine.AddNeighbours(change)
	}
}

// Wake implements [conn.Peer].
func (p *peer) Wake() {
	p.ready = false // until advance has looked at the backlog and the state
	p.schedule()
	if p.State() == conn.Flushing {
		p.dev.engine.WakeBackground()
	}
}

// awaited reports whether an operation waits for something that only a connection can bring.
func (p *peer) awaited() bool {
	if p.pending > 0 {
		for o := range p.dev.unfinished() {
			if o.peer == p && o.waitsUnseen() {
				return true
			}
		}
	}
	return false
}

// lastPacketsTime is how long a dead peer's transmitted packets may trail the end of its control socket.
const lastPacketsTime = 20 * time.Millisecond

// Drain implements [conn.Peer]. It delivers what a peer sent while it lived. It may release the lock for a moment.
func (p *peer) Drain() {
	d, epoch := p.dev, p.Epoch()
	p.pollOut()
	if p.Epoch() != epoch || p.buffered == nil {
		return
	}
	d.engine.WakeBackground()
	d.unlock()
	time.Sleep(lastPacketsTime)
	d.lock()
	p.pollOut()
}

// pollOut polls for a ring's worth of packets. A fabric's poll may advance without showing it.
func (p *peer) pollOut() {
	d := p.dev
	for range 64 {
		if !d.engine.Drain() && p.buffered == nil {
			break
		}
	}
}
