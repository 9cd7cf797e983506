package ch4

import (
	"iter"
	"net/netip"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/netmod"
)

// A network is the netmod on one local address. Links use the address that their
// control socket used, because that is known to reach the peer.
type network struct {
	netmod.Transport
	addr netip.Addr
}

func (d *Device) transports() iter.Seq[netmod.Transport] {
	return func(yield func(netmod.Transport) bool) {
		if d.shm != nil && !yield(d.shm) {
			return
		}
		for _, n := range d.networks {
			if !yield(n.Transport) {
				return
			}
		}
	}
}

// transportFor returns the transport to the other end of a control socket. The lock
// is not held, since loading a fabric takes long.
func (d *Device) transportFor(conn *control.Conn, peer av.Name) (netmod.Transport, error) {
	hosts := d.cfg.Hosts
	apart := peer.Job == d.cfg.Job && uint(peer.Rank) < uint(len(hosts)) && hosts[peer.Rank] != hosts[d.cfg.Rank]
	if d.cfg.SharedMemory && conn.Local() && !apart {
		return d.shm, nil
	}
	d.openNetwork.Lock()
	defer d.openNetwork.Unlock()
	addr := conn.Addr()
	for _, n := range d.networks {
		if n.addr == addr {
			return n.Transport, nil
		}
	}
	driver, err := d.cfg.Netmod()
	if err != nil {
		return nil, err
	}
	transport, err := driver.Open(netmod.Config{Addr: addr, Peers: d.cfg.Size, Logger: d.cfg.Logger})
	if err != nil {
		return nil, err
	}
	d.lock()
	defer d.unlock()
	d.networks = append(d.networks, network{transport, addr})
	d.rouse()
	return transport, d.sleeper.add(transport.Fd())
}
