// Package tcp is the network module that needs no library: one TCP connection for
// each link, on raw nonblocking sockets.
//
// Of the two ends, the one with the smaller cookie dials, and opens with the
// other's cookie. From then on each direction is a series of [framed.Header]s, each
// followed by its data: a frame, or a part of a transfer, which has the part's
// tag in place of the cookie and is read straight into the user's buffer.
//
// tcp.go polls, listen.go accepts connections and finds their links, and conn.go reads and writes them.
package tcp

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/framed"
)

// Driver opens transports that listen on [netmod.Config.Addr].
var Driver = netmod.Driver{
	Name:  "tcp",
	Probe: func() (netmod.Info, error) { return netmod.Info{Provider: "tcp"}, nil },
	Open:  open,
}

// A fabric implements [framed.Fabric].
type fabric struct {
	transport    *framed.Transport
	local        netip.Addr
	epoll        int
	listener     int
	acceptPaused bool // the listener is out of the epoll set, for want of descriptors

	sockets      map[int]*conn    // by descriptor
	expected     map[uint64]*conn // by cookie: links that the peer has yet to dial
	unidentified []incoming
	writing      []*conn // whose sockets were full, or had yet to send
	only         *conn   // the one connection, if there is just one
	directPolls  int     // polls that may still go straight to it

	spareReadBufs [][]byte
	events        [64]pollEvent
}

func open(config netmod.Config) (netmod.Transport, error) {
	f := &fabric{
		local:    config.Addr.Unmap(),
		sockets:  make(map[int]*conn),
		expected: make(map[uint64]*conn),
	}
	address, err := f.listen()
	if err != nil {
		return nil, fault.Transport.Errorf("tcp: listening on %v: %w", config.Addr, err)
	}
	f.transport = framed.New(f, framed.Traits{
		Name:      "tcp",
		Address:   address,
		FrameSize: framed.WideFrame,
		PartSize:  tune.TCPPartSize,
		Window:    tune.TCPPostedFrames,
		Receives:  tune.TCPTransfers,
		Stream:    true,
		Logger:    config.Logger,
	})
	return f.transport, nil
}

// watch takes the result of opening a socket, and adds that to the epoll set.
func (f *fabric) watch(fd int, err error) (int, error) {
	if err == nil {
		if err = f.pollControl(pollAdd, fd, readable); err != nil {
			unix.Close(fd)
		}
	}
	return fd, err
}

// closeSocket closes a socket. It leaves the epoll set first, because a child between
// fork and exec would keep it there.
func (f *fabric) closeSocket(fd int) {
	_ = f.pollControl(pollDelete, fd, 0) // fails only if it was never added
	unix.Close(fd)
}

func (f *fabric) NewConn(link *framed.Link) framed.Conn {
	c := &conn{f: f, link: link, fd: -1}
	f.expected[link.Cookie()] = c
	f.resumeAccept()
	return c
}

func (f *fabric) Post(op *framed.Op) bool {
	c := op.Conn.(*conn)
	switch {
	case c.err != nil:
		f.transport.Complete(op, 0, c.err)
	case op.Recv:
		c.receives = append(c.receives, op)
	default:
		return c.send(op)
	}
	return true
}

func (f *fabric) Cancel(op *framed.Op) {
	c := op.Conn.(*conn)
	if i := slices.Index(c.receives, op); i >= 0 {
		c.receives = slices.Delete(c.receives, i, i+1)
		f.transport.Complete(op, 0, framed.ErrCancelled)
	}
}

func (f *fabric) Poll() (busy bool) {
	if len(f.writing) > 0 {
		f.writing = slices.DeleteFunc(f.writing, func(c *conn) bool {
			busy = c.write() || busy
			c.blocked = c.busy()
			c.pollWritable(false)
			return !c.blocked
		})
	}
	if f.only != nil && f.directPolls > 0 && len(f.expected) == 0 {
		f.directPolls--
		return f.only.read() || busy
	}
	f.directPolls = tune.TCPDirectPolls
	for _, event := range f.events[:ready(f.epoll, f.events[:])] {
		fd, onlyRoom := describe(&event)
		switch c := f.sockets[fd]; {
		case c != nil:
			busy = !onlyRoom && c.read() || busy
		case fd == f.listener:
			f.accept()
			busy = true
		default:
			f.identify(fd)
			busy = true
		}
	}
	return busy
}

// findOnly finds out whether there is just one connection.
func (f *fabric) findOnly() {
	f.only = nil
	if len(f.sockets) == 1 {
		f.only = slices.Collect(maps.Values(f.sockets))[0]
	}
}

func (f *fabric) Arm() time.Duration {
	f.directPolls = 0
	for _, c := range f.writing {
		c.pollWritable(true)
	}
	return netmod.Forever
}

func (f *fabric) Fd() int { return f.epoll }

func (f *fabric) Close() error {
	for fd := range f.sockets {
		unix.Close(fd)
	}
	for _, c := range f.expected {
		c.spare.Release()
	}
	for _, c := range f.unidentified {
		unix.Close(c.fd)
	}
	return errors.Join(unix.Close(f.listener), unix.Close(f.epoll))
}
