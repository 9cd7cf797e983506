package conn

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/netmod"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// A node is a rank with a manager, and in place of a device, peers that send numbered packets.
type node struct {
	t      *testing.T
	engine progress.Engine
	Manager
	world av.Group
	peers []*fakePeer
	kill  func() // ends the rank without a goodbye
}

type fakePeer struct {
	Conn
	node    *node
	link    netmod.Link
	traffic Traffic
	stalled bool // it sends none of its backlog
	awaited bool // a receive waits for it

	links int    // made so far
	got   uint64 // packets, on all of those
}

// job returns the configuration of a job on shared memory, with no launcher and no network.
func job(id byte, size int) Config {
	return Config{
		Job: av.JobID{id}, Secret: control.NewSecret(), Size: size, SharedMemory: true,
		Netmod:    func() (netmod.Driver, error) { return netmod.Driver{}, errors.New("no network") },
		Locate:    func(int) ([]netip.AddrPort, error) { return nil, nil },
		Finalized: func(int) bool { return false },
		Logger:    zap.NewNop(),
	}
}

func start(t *testing.T, cfg Config, rank int) *node {
	n := &node{t: t}
	n.kill = sync.OnceFunc(func() {
		n.Shutdown(errors.New("killed"))
		n.engine.Stop()
		n.CloseTransports()
	})
	t.Cleanup(n.kill)
	noError(t, n.engine.Start(progress.Host{Ranks: 2, Rank: -1, Cores: 1}, progress.Goroutine))
	var err error
	n.do(func() {
		cfg.Rank = rank
		noError(t, n.engine.Add(n, false))
		n.world, err = n.Init(cfg, &n.engine, func() Peer {
			n.peers = append(n.peers, &fakePeer{node: n})
			return n.peers[len(n.peers)-1]
		})
	})
	noError(t, errors.Join(err, n.Listen()))
	return n
}

// do calls f with the lock held, and has the background goroutine act on what it has done.
func (n *node) do(f func()) {
	n.engine.Lock()
	defer n.engine.Unlock()
	f()
	n.engine.PollOnce()
}

// await waits for a condition, which it tests with the lock held.
func (n *node) await(what string, done func() bool) {
	n.t.Helper()
	n.engine.Lock()
	defer n.engine.Unlock()
	if err := n.engine.Until(deadline(n.t), done); err != nil {
		n.t.Fatalf("waiting for %s: %v", what, err)
	}
}

func (n *node) peer(g av.Group, rank int) (p *fakePeer) {
	n.do(func() {
		entry, err := n.Peer(g.Handle(rank))
		noError(n.t, err)
		p = entry.(*fakePeer)
	})
	return p
}

// meet returns the group of another job's rank, which it holds, and that rank.
func (n *node) meet(other *node) (g av.Group, p *fakePeer) {
	card, err := other.Card(false)
	noError(n.t, err)
	n.do(func() { g, err = n.Meet([]Card{card}) })
	noError(n.t, err)
	return g, n.peer(g, 0)
}

// Poll implements [progress.Source].
func (n *node) Poll() (happened bool) {
	for _, p := range n.peers {
		if p.advance() {
			happened = true
			n.engine.Broadcast()
		}
	}
	return happened
}

func (*node) Arm() time.Duration { return time.Millisecond }
func (*node) Fd() int            { return -1 }

func (p *fakePeer) advance() (happened bool) {
	for !p.stalled && p.traffic.Backlog > 0 && (p.State() == Connected || p.State() == Flushing) {
		if _, ok := p.link.Reserve(0); !ok {
			break
		}
		p.link.Commit(netmod.Head{Match: p.traffic.Sent}, false)
		p.traffic.Sent++
		p.traffic.Backlog--
		happened = true
	}
	return p.State() >= Flushing && p.AdvanceGoodbye(p.traffic) || happened
}

func (p *fakePeer) send(packets int) {
	p.node.do(func() {
		p.traffic.Backlog += packets
		p.Connect()
	})
}

func (p *fakePeer) awaitState(state State) {
	p.node.t.Helper()
	p.node.await(fmt.Sprint("state ", state), func() bool { return p.State() == state })
}

func (p *fakePeer) Packet(h netmod.Head, _ []byte) bool {
	if h.Match != p.traffic.Received {
		p.node.t.Errorf("packet %d came as number %d", h.Match, p.traffic.Received)
	}
	p.traffic.Received++
	p.got++
	p.node.engine.Broadcast()
	return true
}

func (p *fakePeer) LinkUp(link netmod.Link, credit int, _ bool) {
	if p.link != nil || credit != p.InitialCredit() {
		p.node.t.Errorf("a link with credit %d replaces %v", credit, p.link)
	}
	p.link = link
	p.links++
}

func (p *fakePeer) LinkDown() bool {
	p.link, p.traffic = nil, Traffic{Backlog: p.traffic.Backlog}
	return !p.GoneForGood() && (p.awaited || p.traffic.Backlog > 0)
}

func (p *fakePeer) Drain() {
	for p.node.engine.Drain() {
	}
}

func (*fakePeer) InitialCredit() int                { return 77 }
func (p *fakePeer) Wake()                           { p.node.engine.WakeBackground() }
func (*fakePeer) FileArrived(FileID, *os.File) bool { return false }
func (*fakePeer) Gone()                             {}
