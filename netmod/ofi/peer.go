//go:build cgo && !noofi

package ofi

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/netmod/internal/framed"
	"github.com/methane/methane/netmod/internal/sockets"
)

// A peer is an entry of the address vector, which takes an address only once.
// Links to the same address share it.
type peer struct {
	address string
	host    netip.Addr // if the address is an IP one
	handle  C.uint64_t
	links   int // the closed ones that linger too
	removed bool
	// The last send failed at once. rxm may then have a connection without an endpoint,
	// and would crash as it closed that in fi_av_remove.
	unreachable bool
}

// A conn implements [framed.Conn].
type conn struct {
	e    *endpoint
	peer *peer // nil until Connect
}

func (e *endpoint) NewConn(*framed.Link) framed.Conn { return &conn{e: e} }

func (c *conn) Connect(address []byte, _ uint64) error {
	e := c.e
	p := e.peers[string(address)]
	if p == nil {
		if len(address) != int(e.c.address_size) && e.info.addr_format != C.FI_ADDR_STR {
			return errors.New("the peer's address is of another kind than ours")
		}
		// The provider reads as much as it sees fit, so the address is followed by zeros.
		padded := make([]byte, C.MOFI_ADDRESS+1)
		copy(padded[:C.MOFI_ADDRESS], address)
		var handle C.uint64_t
		if n := C.mofi_insert(e.c, mem.Base(padded), &handle); n != 1 {
			return fmt.Errorf("fi_av_insert: %w", errno(max(-n, C.FI_EINVAL)))
		}
		p = &peer{address: string(address), host: e.host(address), handle: handle}
		e.peers[p.address] = p
	}
	c.peer = p
	p.links++
	return nil
}

func (*conn) Shutdown() {}

func (c *conn) Abort() (others []*framed.Link) {
	e, p := c.e, c.peer
	if p.removed {
		return nil
	}
	// rxm ends a connection with its address. The other providers' sockets to one host cannot be told apart.
	byHost := e.onSockets() && !e.layeredOnRxm()
	others = e.transport.OpenLinks(func(other framed.Conn) bool {
		q := other.(*conn).peer
		return q == p || byHost && q.host == p.host
	})
	switch {
	case len(others) > 0:
	case byHost:
		sockets.End(sockets.To(p.host, int(e.c.fd)))
	case e.layeredOnRxm():
		e.remove(p)
	}
	return others
}

func (c *conn) Release() {
	if p := c.peer; p != nil {
		p.links--
		if p.links == 0 && !p.removed {
			c.e.remove(p)
		}
	}
}

func (e *endpoint) remove(p *peer) {
	if p.unreachable && e.layeredOnRxm() {
		return // it has no connection to end, and its entry serves the next link to it
	}
	C.mofi_remove(e.c, p.handle)
	p.removed = true
	delete(e.peers, p.address)
}
