package framed

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/sockets"
)

// A Transport implements [netmod.Transport]. It passes operations between its links and the fabric.
type Transport struct {
	traits Traits
	fabric Fabric
	ops    opPool
	tuner  sockets.Tuner

	links     map[uint64]*Link // by cookie, until they are closed
	scheduled []*Link          // with something to post
	closing   []*Link          // broken, or closed and lingering
	xfers     xferTable

	// Receives for frames are matched in the order of posting, so those from taken up
	// to posted are sure to be free. An earlier one may be stuck on a silent peer.
	frameRecvs struct{ taken, posted uint64 }

	progress bool          // something has happened in this Poll
	mustPoll bool          // there is work, or room, that no descriptor will tell of
	retry    time.Duration // the pause before the next try of what the fabric refused
	closed   bool
}

// unclosed keeps transports that pin buffers alive until Close, since collecting a pin is fatal.
var unclosed sync.Map

// New returns a transport on fabric, whose Close it will call.
func New(fabric Fabric, traits Traits) *Transport {
	t := &Transport{traits: traits, fabric: fabric, links: make(map[uint64]*Link)}
	t.ops.frameSize = traits.FrameSize
	t.ops.registrar, _ = fabric.(Registrar)
	// Tags start at random, so that a stranger cannot fill a receive.
	t.xfers.nextTag = 1<<(TagBits-1) | secret()>>(64-TagBits+2)
	if t.ops.registrar != nil {
		unclosed.Store(t, nil)
	}
	return t
}

func secret() uint64 {
	var random [8]byte
	rand.Read(random[:])
	return wire.Uint64(random[:])
}

// Name implements [netmod.Transport].
func (t *Transport) Name() string { return t.traits.Name }

// Fd implements [netmod.Transport].
func (t *Transport) Fd() int { return t.fabric.Fd() }

// Op returns the operation with the given ID.
func (t *Transport) Op(id int) *Op { return t.ops.all[id] }

// NewLink implements [netmod.Transport].
func (t *Transport) NewLink(sink netmod.Sink) (netmod.Link, netmod.Address, error) {
	l := &Link{t: t, sink: sink, cookie: secret() | 1<<63}
	l.conn = t.fabric.NewConn(l)
	t.links[l.cookie] = l
	return l, netmod.Address{Data: l.address()}, nil
}

// OpenLinks returns the links that are connected and not closed, and whose Conn is chosen.
func (t *Transport) OpenLinks(chosen func(Conn) bool) (links []*Link) {
	for _, l := range t.links {
		if l.state == open && chosen(l.conn) {
			links = append(links, l)
		}
	}
	return links
}

// Poll implements [netmod.Transport].
func (t *Transport) Poll() bool {
	t.progress, t.mustPoll = false, false
	if len(t.scheduled) > 0 {
		t.flush()
	}
	// Receives are replaced here, and not when a frame comes, so as not to delay the reply.
	t.postFrameRecvs()
	if t.fabric.Poll() {
		t.progress = true
	}
	if len(t.closing) > 0 {
		t.advanceClosing()
	}
	if len(t.xfers.ended) > 0 {
		t.xfers.report()
		t.progress = true
	}
	if !t.progress {
		return false
	}
	if len(t.scheduled) > 0 {
		t.flush()
	}
	t.retry = 0
	return true
}

func (t *Transport) flush() {
	t.scheduled = slices.DeleteFunc(t.scheduled, func(l *Link) bool {
		l.scheduled = !l.flush()
		return !l.scheduled
	})
}

// postFrameRecvs reports whether it could post as many as are wanted.
func (t *Transport) postFrameRecvs() bool {
	if t.traits.Stream {
		return true
	}
	wanted := uint64(min(tune.NetMinFrameRecvs+len(t.links), tune.NetMaxFrameRecvs))
	for ring := &t.frameRecvs; ring.posted-ring.taken < wanted; ring.posted++ {
		op, err := t.ops.getFrame(frameRecv)
		if err != nil {
			if ring.posted == ring.taken {
				t.Break(err)
			}
			return false
		}
		op.serial, op.posted = ring.posted, true
		if !t.fabric.Post(op) {
			op.posted = false
			t.ops.putFrame(op)
			return false
		}
	}
	return true
}

// Complete ends a posted operation. For a receive, n is the length that arrived.
func (t *Transport) Complete(op *Op, n int, err error) {
	if !op.posted {
		return // some providers follow an error with a second report
	}
	op.posted = false
	t.progress = true
	l := op.link
	if l != nil {
		l.posted--
	}
	switch op.role {
	case frameRecv:
		// An error names no link. A peer died in the middle of a frame, or a stranger sent a long one.
		t.frameRecvs.taken = max(t.frameRecvs.taken, op.serial+1)
		if err == nil && n <= len(op.Buf) {
			t.Deliver(op.Buf[:n])
		}
		t.ops.putFrame(op)
	case part:
		l.partCompleted(op, n, err)
	case abandoned:
		if !op.Recv {
			t.xfers.leakedSends--
		}
		t.ops.put(op)
	default:
		if l != nil {
			l.frameCompleted(op, err)
		}
		t.ops.putFrame(op)
	}
}

// EndAtOnce is for a [Fabric.Post] whose operation has ended within the call, and returns
// the result of that Post. If not even a frame can be received, the whole fabric has failed.
func (t *Transport) EndAtOnce(op *Op, err error) bool {
	if op.Conn == nil {
		t.Break(err)
		return false
	}
	t.Complete(op, 0, err)
	return true
}

// Deliver takes a frame from the network, inside [Fabric.Poll]. It drops one that
// is for no open link: that is late, or a stranger's.
func (t *Transport) Deliver(frame []byte) {
	if len(frame) < HeaderSize {
		return
	}
	h := ReadHeader(frame)
	if l := t.links[h.Cookie]; l != nil && l.state == open {
		t.progress = true
		l.receive(h, frame)
	}
}

// Break reports that the fabric as a whole has failed.
func (t *Transport) Break(cause error) {
	for _, l := range t.links {
		l.Break(cause)
	}
}

// Arm implements [netmod.Transport].
func (t *Transport) Arm() time.Duration {
	if t.mustPoll || len(t.xfers.ended) > 0 {
		return 0
	}
	safe := netmod.Forever
	if !t.postFrameRecvs() || len(t.scheduled) > 0 && !t.traits.Stream {
		t.retry = min(max(2*t.retry, tune.NetMinRetry), tune.NetMaxRetry)
		safe = t.retry
	}
	if len(t.closing) > 0 {
		safe = min(safe, closingInterval)
	}
	return min(safe, t.fabric.Arm())
}

// Close implements [netmod.Transport].
func (t *Transport) Close() error {
	if t.closed {
		return nil
	}
	t.closed = true
	for _, l := range t.links {
		l.state, l.filling = closed, nil
	}
	err := t.fabric.Close()
	t.ops.close()
	unclosed.Delete(t)
	return err
}
