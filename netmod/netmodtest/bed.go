package netmodtest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/netmod"
)

// waitLimit bounds every wait. It allows for an emulated machine under load.
const waitLimit = 60 * time.Second

// A node is a transport that knows whether it is inside Poll.
type node struct {
	netmod.Transport
	polling, closed bool
}

func newNode(t *testing.T, open OpenFunc) *node {
	n := &node{Transport: open(t)}
	t.Cleanup(func() { n.close(t) })
	return n
}

func (n *node) poll() bool {
	if n.closed {
		return false
	}
	n.polling = true
	defer func() { n.polling = false }()
	return n.Poll()
}

func (n *node) close(t *testing.T) {
	if !n.closed {
		n.closed = true
		must(t, n.Close())
	}
}

// A bed is what one check runs on.
type bed struct {
	*testing.T
	open    OpenFunc
	a, b, c *node
	nodes   []*node       // those that until polls
	ends    map[*end]bool // still open
	sleepy  bool          // until sleeps as the device does, instead of spinning
}

// only returns a bed on which the other nodes stand still.
func (b *bed) only(nodes ...*node) *bed {
	part := *b
	part.nodes = nodes
	return &part
}

// addNode opens a transport that the check may close.
func (b *bed) addNode() *node {
	n := newNode(b.T, b.open)
	b.nodes = append(slices.Clip(b.nodes), n)
	return n
}

func (b *bed) poll() (busy bool) {
	for _, n := range b.nodes {
		busy = n.poll() || busy
	}
	return busy
}

// until polls the nodes until done reports true.
func (b *bed) until(what string, done func() bool) {
	b.Helper()
	deadline := time.Now().Add(waitLimit)
	for idle := false; !done(); idle = !b.poll() {
		switch {
		case idle && b.sleepy:
			b.sleep(deadline)
		case idle:
			runtime.Gosched()
		}
		if time.Now().After(deadline) {
			b.Fatalf("no end to the wait for %s", what)
		}
	}
}

// pollBriefly polls for long enough that something wrong has had its chance to happen.
func (b *bed) pollBriefly() {
	end := time.Now().Add(20 * time.Millisecond)
	b.until("time to pass", func() bool { return time.Now().After(end) })
}

// sleep arms every node, and waits for as long as they all allow.
func (b *bed) sleep(deadline time.Time) {
	safe := netmod.Forever
	for _, n := range b.nodes {
		safe = min(safe, n.Arm())
	}
	b.wait(safe, deadline)
}

// wait reports whether a descriptor, or the end of the safe time, came before the deadline.
func (b *bed) wait(safe time.Duration, deadline time.Time) bool {
	var fds []unix.PollFd
	for _, n := range b.nodes {
		fds = append(fds, unix.PollFd{Fd: int32(n.Fd()), Events: unix.POLLIN})
	}
	limit := min(safe, time.Until(deadline))
	for end := time.Now().Add(limit); limit > 0; limit = time.Until(end) {
		roundedUp := (limit + time.Millisecond - 1).Milliseconds()
		if _, err := unix.Poll(fds, int(roundedUp)); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	return time.Now().Before(deadline)
}

// An end is one side of a link, and its sink. Packets on a link are numbered, and
// their heads and bodies follow from the number, so the sink checks each one.
type end struct {
	netmod.Link
	bed            *bed
	node           *node
	name           uint64 // the same at both ends, and no other link's
	sent, received uint64
	closed         bool
	mayFail        bool
	onPacket       func() (more bool)
}

var linksMade uint64

// newEnd makes an end that is not connected yet.
func (b *bed) newEnd(n *node, name uint64) (*end, netmod.Address) {
	b.Helper()
	e := &end{bed: b, node: n, name: name}
	link, address, err := n.NewLink(e)
	must(b, err)
	e.Link = link
	b.ends[e] = true
	return e, address
}

func (b *bed) link(m, n *node) (*end, *end) {
	b.Helper()
	linksMade++
	x, fromX := b.newEnd(m, linksMade)
	defer control.CloseFiles(fromX.Files)
	y, fromY := b.newEnd(n, linksMade)
	defer control.CloseFiles(fromY.Files)
	must(b, x.Connect(fromY))
	must(b, y.Connect(fromX))
	if x.MaxBody() < netmod.MinBody {
		b.Fatalf("MaxBody is only %d", x.MaxBody())
	}
	return x, y
}

// pair links the two nodes that most checks use.
func (b *bed) pair() (x, y *end) { return b.link(b.a, b.b) }

// workingPair is a pair that has carried packets, and so is past any handshake.
func (b *bed) workingPair() (x, y *end) {
	x, y = b.pair()
	b.exchange(x, y)
	return x, y
}

func (e *end) close() {
	if !e.closed && !e.node.closed {
		e.Close()
	}
	e.closed = true
	delete(e.bed.ends, e)
}

func (e *end) head(number uint64, size int) netmod.Head {
	return netmod.Head{Context: e.name, Match: number, Check: ^uint64(size), Kind: ^uint32(number)}
}

// trySend sends the next packet if the link has room.
func (e *end) trySend(size int, more bool) bool {
	body, ok := e.Reserve(size)
	if !ok {
		return false
	}
	if len(body) != size {
		e.bed.Fatalf("Reserve(%d) returned %d bytes", size, len(body))
	}
	fill(body, e.sent)
	e.Commit(e.head(e.sent, size), more)
	e.sent++
	return true
}

func (e *end) send(size int, more bool) {
	e.bed.Helper()
	e.bed.until("room for a packet", func() bool { return e.trySend(size, more) })
}

// Packet implements [netmod.Sink].
func (e *end) Packet(h netmod.Head, body []byte) bool {
	switch want := e.head(e.received, len(body)); {
	case e.closed:
		e.bed.Error("a packet came after Close")
	case !e.node.polling:
		e.bed.Error("a packet came outside Poll")
	case h != want:
		e.bed.Fatalf("got the head %+v, want %+v", h, want)
	case !filled(body, e.received):
		e.bed.Fatalf("packet %d, of %d bytes, has the wrong body", e.received, len(body))
	}
	e.received++
	return e.onPacket == nil || e.onPacket()
}

// Fail implements [netmod.Sink].
func (e *end) Fail(err error) {
	if e.closed || !e.mayFail || !e.node.polling {
		e.bed.Errorf("unexpected Fail (closed: %t, inside Poll: %t): %v", e.closed, e.node.polling, err)
	}
}

// drain waits until each end has all that the other sent.
func (b *bed) drain(x, y *end) {
	b.Helper()
	b.until("the packets", func() bool { return x.received == y.sent && y.received == x.sent })
}

// exchange shows that a link works in both directions.
func (b *bed) exchange(x, y *end) {
	b.Helper()
	x.send(100, false)
	y.send(100, false)
	b.drain(x, y)
}

// noise has a prime period, so that data moved by any round distance shows.
var noise = func() []byte {
	data := make([]byte, noisePeriod)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it cannot fail
	return bytes.Repeat(data, 2)
}()

const noisePeriod = 65521

func pattern(seed uint64) []byte { return noise[seed*31%noisePeriod:][:noisePeriod] }

func fill(buf []byte, seed uint64) {
	for len(buf) > 0 {
		buf = buf[copy(buf, pattern(seed)):]
	}
}

func filled(buf []byte, seed uint64) bool {
	for part := range slices.Chunk(buf, noisePeriod) {
		if !bytes.HasPrefix(pattern(seed), part) {
			return false
		}
	}
	return true
}
