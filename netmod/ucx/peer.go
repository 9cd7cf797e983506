//go:build cgo

package ucx

// #include "shim.h"
import "C"

import (
	"errors"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/methane/methane/netmod/internal/framed"
	"github.com/methane/methane/netmod/internal/sockets"
)

// A peer is another worker, and the one endpoint that all links to it share.
//
// UCX pairs the n-th endpoint of one side with the n-th of the other, and does not
// always tell one of them that its twin has been closed. So an endpoint outlives
// its links, and ends when the other worker does.
type peer struct {
	address string              // the host's 16 bytes, and the worker's address
	c       *C.struct_mucx_peer // nil while there is no endpoint
	open    []*conn
	held    int // links, the closed ones that linger too
}

const hostSize = 16

func (p *peer) host() netip.Addr { return netip.AddrFrom16([hostSize]byte([]byte(p.address))).Unmap() }

func (p *peer) disconnect() {
	if p.c != nil {
		C.mucx_disconnect(p.c)
		C.free(unsafe.Pointer(p.c))
		p.c = nil
	}
}

func (w *worker) dropFailed() {
	for _, p := range w.peers {
		if p.c == nil || p.c.status == C.UCS_OK {
			continue
		}
		cause := asError(p.c.status)
		for _, c := range p.open {
			if c.link.Interrupt(cause) {
				c.err = cause
			}
		}
		p.disconnect()
		w.forgetIfUnused(p)
	}
}

func (w *worker) forgetIfUnused(p *peer) {
	if p.held == 0 && p.c == nil {
		delete(w.peers, p.address)
	}
}

// A conn implements [framed.Conn].
type conn struct {
	w    *worker
	link *framed.Link
	peer *peer // nil until Connect
	err  error // why the link is broken
}

func (w *worker) NewConn(link *framed.Link) framed.Conn { return &conn{w: w, link: link} }

func (c *conn) Connect(address []byte, _ uint64) error {
	if len(address) <= hostSize {
		return errors.New("the peer's address is garbled")
	}
	p := c.w.peers[string(address)]
	if p == nil {
		p = &peer{address: string(address)}
		c.w.peers[p.address] = p
	}
	c.peer = p
	p.open = append(p.open, c)
	p.held++
	_, err := c.endpoint()
	return err
}

// endpoint returns the peer's endpoint, after making a new one if need be.
func (c *conn) endpoint() (*C.struct_mucx_peer, error) {
	p := c.peer
	if p.c != nil || c.err != nil {
		return p.c, c.err
	}
	made := (*C.struct_mucx_peer)(C.calloc(1, C.sizeof_struct_mucx_peer))
	made.worker = c.w.c
	address := []byte(p.address[hostSize:])
	if err := check("ucp_ep_create", C.mucx_connect(made, unsafe.Pointer(&address[0]))); err != nil {
		C.free(unsafe.Pointer(made))
		return nil, err
	}
	p.c = made
	return made, nil
}

func (c *conn) Shut() {
	if p := c.peer; p != nil {
		p.open = slices.DeleteFunc(p.open, func(other *conn) bool { return other == c })
	}
}

func (c *conn) Cut() (others []*framed.Link) {
	p := c.peer
	if p.c == nil {
		return nil
	}
	// The peer's sockets cannot be told from its neighbours'.
	found := sockets.To(p.host(), c.w.fd)
	for _, other := range c.w.peers {
		if other == p || len(found) > 0 && other.host() == p.host() {
			for _, open := range other.open {
				others = append(others, open.link)
			}
		}
	}
	if len(others) == 0 {
		sockets.End(found)
		p.disconnect()
	}
	return others
}

func (c *conn) Release() {
	if p := c.peer; p != nil {
		p.held--
		c.w.forgetIfUnused(p)
	}
}
