//go:build cgo

package ucx

// #include "shim.h"
import "C"

import (
	"net/netip"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/netmod/internal/clib"
	"github.com/methane/methane/netmod/internal/framed"
	"github.com/methane/methane/netmod/internal/sockets"
)

// A peer is another worker, and the one endpoint that all links to it share.
//
// UCX pairs the n-th endpoint of one side with the n-th of the other, and does not
// always tell one of them that the other has been closed. So an endpoint outlives
// its links, and ends when the other worker does.
type peer struct {
	address string              // the host's 16 bytes, and the worker's address
	c       *C.struct_mucx_peer // nil while there is no endpoint
	links   int                 // the closed ones that linger too
}

const hostSize = 16

func (p *peer) host() netip.Addr {
	return netip.AddrFrom16([hostSize]byte([]byte(p.address))).Unmap()
}

func (p *peer) disconnect() {
	if p.c != nil {
		C.mucx_disconnect(p.c)
		clib.Free(p.c)
		p.c = nil
	}
}

func (w *worker) dropFailed() {
	for _, p := range w.peers {
		if p.c == nil || p.c.status == C.UCS_OK {
			continue
		}
		links := w.transport.OpenLinks(func(c framed.Conn) bool { return c.(*conn).peer == p })
		for _, link := range links {
			link.ConnectionLost(asError(p.c.status))
		}
		p.disconnect()
		w.forgetIfUnused(p)
	}
}

func (w *worker) forgetIfUnused(p *peer) {
	if p.links == 0 && p.c == nil {
		delete(w.peers, p.address)
	}
}

// A conn implements [framed.Conn].
type conn struct {
	w    *worker
	link *framed.Link
	peer *peer // nil until Connect
}

func (w *worker) NewConn(link *framed.Link) framed.Conn { return &conn{w: w, link: link} }

func (c *conn) Connect(address []byte, _ uint64) error {
	if len(address) <= hostSize {
		return framed.ErrBadAddress
	}
	p := c.w.peers[string(address)]
	if p == nil {
		p = &peer{address: string(address)}
		c.w.peers[p.address] = p
	}
	c.peer = p
	p.links++
	_, err := c.endpoint()
	return err
}

// endpoint returns the peer's endpoint, after making a new one if need be.
func (c *conn) endpoint() (*C.struct_mucx_peer, error) {
	p := c.peer
	if p.c != nil || c.link.Err() != nil {
		return p.c, c.link.Err()
	}
	made := clib.New[C.struct_mucx_peer]()
	made.worker = c.w.c
	address := []byte(p.address[hostSize:])
	if err := check(C.mucx_connect(made, mem.Base(address))); err != nil {
		clib.Free(made)
		return nil, err
	}
	p.c = made
	return made, nil
}

func (*conn) Shutdown() {}

func (c *conn) Abort() (others []*framed.Link) {
	p := c.peer
	if p.c == nil {
		return nil
	}
	// The peer's sockets cannot be told from its neighbours'.
	found := sockets.To(p.host(), c.w.Fd())
	others = c.w.transport.OpenLinks(func(other framed.Conn) bool {
		q := other.(*conn).peer
		return q == p || len(found) > 0 && q.host() == p.host()
	})
	if len(others) == 0 {
		sockets.End(found)
		p.disconnect()
	}
	return others
}

func (c *conn) Release() {
	if p := c.peer; p != nil {
		p.links--
		c.w.forgetIfUnused(p)
	}
}
