// Package chaos is an in-memory network for tests, which behaves as badly as a
// fabric may: it delays and reorders frames and transfers, refuses work, loses
// handshake frames, fails to register memory, and says nothing of a peer that has gone.
// It lies beneath the same framing as the real network modules.
package chaos

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/framed"
)

// New returns a driver whose transports all reach each other, from any goroutines.
// The seed decides their limits and every fault, given the same calls in the same order.
func New(seed uint64) netmod.Driver {
	n := &network{random: rand.New(rand.NewPCG(seed, 0)), nodes: make(map[uint64]*node)}
	return netmod.Driver{
		Name:  "chaos",
		Probe: func() (netmod.Info, error) { return netmod.Info{Provider: "chaos"}, nil },
		Open:  n.open,
	}
}

type network struct {
	mu     sync.Mutex // guards the network and all its nodes
	random *rand.Rand
	nodes  map[uint64]*node
	lastID uint64
}

func (n *network) oneIn(odds int) bool { return n.random.IntN(odds) == 0 }

// A node implements [framed.Fabric].
type node struct {
	*network
	transport    *framed.Transport
	id           uint64
	bell, button *os.File // a pipe, which is readable when there is work
	armed, rung  bool
	receives     []*framed.Op // in the order of posting
	arrivals     []arrival
	completions  []completion
}

// An arrival is a send on its way. The data stays in the sender's buffer until then.
type arrival struct {
	from *node
	op   *framed.Op
}

type completion struct {
	op  *framed.Op
	n   int
	err error
}

func (n *network) open(netmod.Config) (netmod.Transport, error) {
	bell, button, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lastID++
	self := &node{network: n, id: n.lastID, bell: bell, button: button}
	n.nodes[self.id] = self
	self.transport = framed.New(self, framed.Traits{
		Name:      "chaos",
		Address:   binary.LittleEndian.AppendUint64(nil, self.id),
		FrameSize: framed.MinFrame << n.random.IntN(3),
		PartSize:  64 << 10 << n.random.IntN(5),
		Window:    1 + n.random.IntN(6),
		Receives:  2 + n.random.IntN(3),
	})
	return self.transport, nil
}

type conn struct {
	self *node
	peer uint64
}

func (n *node) NewConn(*framed.Link) framed.Conn { return &conn{self: n} }

func (c *conn) Connect(address []byte, _ uint64) error {
	if len(address) != 8 {
		return framed.ErrBadAddress
	}
	c.peer = binary.LittleEndian.Uint64(address)
	return nil
}

// Shutdown ends the link's operations at once, which keeps tests quick.
func (c *conn) Shutdown() {
	n := c.self
	n.mu.Lock()
	defer n.mu.Unlock()
	n.withdraw(func(op *framed.Op) bool { return op.Conn == c })
}

func (*conn) Abort() []*framed.Link { return nil }
func (*conn) Release()              {}

// withdraw cancels those operations of n that have not met their match.
func (n *node) withdraw(chosen func(*framed.Op) bool) {
	cancel := func(op *framed.Op) bool {
		if !chosen(op) {
			return false
		}
		n.complete(completion{op: op, err: framed.ErrCancelled})
		return true
	}
	n.receives = slices.DeleteFunc(n.receives, cancel)
	for _, peer := range n.nodes {
		peer.arrivals = slices.DeleteFunc(peer.arrivals, func(a arrival) bool {
			return a.from == n && cancel(a.op)
		})
	}
}

func (n *node) Cancel(op *framed.Op) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.withdraw(func(other *framed.Op) bool { return other == op })
}

// Register fails now and then, but not for frames, without which there is no link.
func (n *node) Register(op *framed.Op) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(op.Buf)%framed.MinFrame != 0 && n.oneIn(40) {
		return syscall.ENOMEM
	}
	return nil
}

func (*node) Deregister(*framed.Op) {}

func (n *node) Post(op *framed.Op) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if op.Recv {
		if op.Conn != nil && n.oneIn(8) {
			return false
		}
		n.receives = append(n.receives, op)
		return true
	}
	switch peer := n.nodes[op.Conn.(*conn).peer]; {
	case op.Tag != framed.FrameTag && n.oneIn(4):
		return false
	case framed.IsHandshake(op) && n.oneIn(16), peer == nil && n.oneIn(2):
		n.complete(completion{op: op})
	case peer == nil:
		return false
	default:
		peer.arrivals = append(peer.arrivals, arrival{n, op})
		peer.ring()
	}
	return true
}

func (n *node) complete(o completion) {
	n.completions = append(n.completions, o)
	n.ring()
}

func (n *node) ring() {
	if n.armed {
		_, err := n.button.Write([]byte{1})
		n.armed, n.rung = false, err == nil
	}
}

// match returns the index of the receive that a belongs in, or -1.
func (n *node) match(a arrival) int {
	return slices.IndexFunc(n.receives, func(op *framed.Op) bool { return op.Tag == a.op.Tag })
}

func (n *node) Poll() bool {
	n.mu.Lock()
	n.armed = false
	n.arrivals = slices.DeleteFunc(n.arrivals, func(a arrival) bool {
		i := n.match(a)
		if i < 0 || n.oneIn(2) {
			return false
		}
		n.complete(completion{op: n.receives[i], n: copy(n.receives[i].Buf, a.op.Buf)})
		n.receives = slices.Delete(n.receives, i, i+1)
		a.from.complete(completion{op: a.op})
		return true
	})
	n.random.Shuffle(len(n.completions), reflect.Swapper(n.completions))
	keep := n.random.IntN(len(n.completions)+1) / 2
	due := slices.Clone(n.completions[keep:])
	n.completions = n.completions[:keep]
	n.mu.Unlock()

	for _, o := range due {
		n.transport.Complete(o.op, o.n, o.err)
	}
	return len(due) > 0
}

func (n *node) Arm() time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	matches := func(a arrival) bool { return n.match(a) >= 0 }
	if len(n.completions) > 0 || slices.ContainsFunc(n.arrivals, matches) {
		return 0
	}
	if n.rung {
		_, _ = n.bell.Read([]byte{0}) // the byte is there
	}
	n.armed, n.rung = true, false
	return netmod.Forever
}

func (n *node) Fd() int { return int(n.bell.Fd()) }

// Close lets the sends on their way to n succeed, although nobody gets them.
func (n *node) Close() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.armed = false
	n.withdraw(func(*framed.Op) bool { return true })
	delete(n.nodes, n.id)
	for _, a := range n.arrivals {
		a.from.complete(completion{op: a.op})
	}
	return errors.Join(n.bell.Close(), n.button.Close())
}
