package netmodtest

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/netmod"
)

// peerVariable tells a test that it has been started to play the peer.
const peerVariable = "NETMODTEST_PEER"

// A pump keeps a link busy in both directions, with transfers and full frames.
type pump struct {
	netmod.Link
	idle     []*netmod.Transfer // receives
	recvKeys []uint64           // for the peer
	source   []byte
	underWay int
	events   int
}

const pumpSize, recvKeyKind = 3 << 20, 1

func (b *bed) newPump(n *node, socket *os.File) *pump {
	p := &pump{source: make([]byte, pumpSize)}
	for range 2 {
		t := &netmod.Transfer{Buf: make([]byte, pumpSize)}
		t.Done = func(err error) {
			p.done(err)
			p.idle = append(p.idle, t)
		}
		p.idle = append(p.idle, t)
	}
	link, address, err := n.NewLink(p)
	must(b, err)
	p.Link = link
	var theirs netmod.Address
	out, in := json.NewEncoder(socket), json.NewDecoder(socket)
	must(b, out.Encode(address))
	must(b, in.Decode(&theirs))
	must(b, link.Connect(theirs))
	must(b, out.Encode("connected"))
	must(b, in.Decode(new(string)))
	return p
}

func (p *pump) done(error) {
	p.underWay--
	p.events++
}

func (p *pump) Fail(error) {}

func (p *pump) Packet(h netmod.Head, _ []byte) bool {
	if h.Kind == recvKeyKind {
		p.underWay++
		p.Send(&netmod.Transfer{Buf: p.source, Done: p.done}, h.Match)
	}
	return true
}

func (p *pump) work() {
	if len(p.idle) > 0 {
		if recvKey, err := p.Recv(p.idle[0], 0); err == nil {
			p.underWay++
			p.idle, p.recvKeys = p.idle[1:], append(p.recvKeys, recvKey)
		}
	}
	if _, ok := p.Reserve(p.MaxBody()); ok {
		var h netmod.Head
		if len(p.recvKeys) > 0 {
			h, p.recvKeys = netmod.Head{Kind: recvKeyKind, Match: p.recvKeys[0]}, p.recvKeys[1:]
		}
		p.Commit(h, false)
	}
}

// playPeer pumps until it is killed. Its standard input is a socket to the test.
func playPeer(b *bed) {
	p := b.newPump(b.addNode(), os.Stdin)
	b.until("the kill", func() bool {
		p.work()
		return false
	})
}

// startPeer runs the top-level test again, and links to it.
func (b *bed) startPeer() (*exec.Cmd, *pump) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	must(b, err)
	unix.CloseOnExec(fds[0]) // or the peer would not see the test end
	ours, theirs := os.NewFile(uintptr(fds[0]), "peer"), os.NewFile(uintptr(fds[1]), "test")
	defer ours.Close()
	test, _, _ := strings.Cut(b.Name(), "/")
	peer := rerun(b.T, test, peerVariable+"=1")
	peer.Stdin, peer.Stdout, peer.Stderr = theirs, os.Stdout, os.Stderr
	must(b, peer.Start())
	must(b, theirs.Close())
	return peer, b.newPump(b.a, ours)
}

func killedPeersDisturbNoOther(b *bed) {
	x, y := b.pair()
	random := rand.New(rand.NewPCG(5, 6))
	for round := range rounds(3, 12) {
		peer, p := b.startPeer()
		// The first dies while the connection is being made.
		events, polls := min(round, 1+random.IntN(4)), random.IntN(8)
		b.until("the time to kill", func() bool {
			p.work()
			if p.events >= events {
				polls--
			}
			return polls < 0
		})
		must(b, peer.Process.Kill())
		err := peer.Wait()
		if peer.ProcessState.Exited() {
			b.Fatalf("the peer ended by itself: %v", err)
		}
		for range random.IntN(3) * 50 { // the device does not know yet
			p.work()
			b.poll()
		}
		b.exchange(x, y)
		p.Close()
		b.until("the transfers of a killed peer", func() bool { return p.underWay == 0 })
		b.finish(b.start(y, x, 1<<20))
	}
	idleTransportSleepsUndisturbed(b)
}
