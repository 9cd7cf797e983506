package ch4

import (
	"iter"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/netmod"
)

// Package conn makes and ends connections. This file is the device's side of that: it starts the
// connection manager, and implements [conn.Peer], except for what failure.go and files.go do.

// openConns returns the ranks of the device's own job, of which it can reach itself already.
func (d *Device) openConns() (world av.Group, err error) {
	device := conn.Device{
		Lock: d.lock, Unlock: d.unlock, Poll: d.pollOnce, Changed: d.announce,
		NewPeer:      func() conn.Peer { return &peer{dev: d} },
		AddTransport: d.addTransport,
	}
	if d.shm != nil {
		device.Shm = d.shm
	}
	if world, err = d.conns.Init(d.cfg.Config, device); err != nil {
		return world, err
	}
	d.self, err = d.peerOf(world.Handle(d.cfg.Rank))
	d.loop.sink = d.self
	d.self.LinkUp(&d.loop, d.self.InitialCredit(), false)
	d.self.ready = true
	return world, err
}

func (d *Device) addTransport(transport netmod.Transport) error {
	d.networks = append(d.networks, transport)
	d.rouse()
	return d.sleeper.add(transport.Fd())
}

func (d *Device) transports() iter.Seq[netmod.Transport] {
	return func(yield func(netmod.Transport) bool) {
		if d.shm != nil && !yield(d.shm) {
			return
		}
		for _, n := range d.networks {
			if !yield(n) {
				return
			}
		}
	}
}

// peerOf returns the record of a process. It fails if the handle is stale.
func (d *Device) peerOf(h av.Handle) (*peer, error) {
	entry, err := d.conns.Peer(h)
	p, _ := entry.(*peer)
	return p, err
}

// InitialCredit implements [conn.Peer].
func (p *peer) InitialCredit() int { return p.openWindow() }

// LinkUp implements [conn.Peer].
func (p *peer) LinkUp(link netmod.Link, credit int, sharedMemory bool) {
	p.connection = connection{link: link, maxBody: link.MaxBody(), credit: credit, needsPoll: !sharedMemory}
	p.shortcut, _ = link.(netmod.FastPath)
	p.buffered, _ = link.(netmod.Buffered)
	p.dev.countNeighbour(p, 1)
	p.dev.rouse()
}

// Wake implements [conn.Peer].
func (p *peer) Wake() {
	p.ready = false // until advance has looked at the backlog and the state
	p.attend()
	if p.State() == conn.Flushing {
		p.dev.summon()
	}
}

// LinkDown implements [conn.Peer].
func (p *peer) LinkDown() (needed bool) {
	d := p.dev
	if p.link != nil {
		d.countNeighbour(p, -1)
		d.rouse()
	}
	p.closeWindow()
	p.connection = connection{}
	p.streams = queue[opRef]{}
	p.lendWhatFits() // the offers of others may have waited for its fetches
	if p.GoneForGood() || d.closing {
		p.backlog = queue[outgoing]{}
		return false
	}
	return p.backlog.len() > 0 || p.awaited()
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
