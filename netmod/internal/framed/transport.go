package framed

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/sockets"
)

// A Transport implements [netmod.Transport].
type Transport struct {
	traits    Traits
	fabric    Fabric
	registrar Registrar // the fabric, if it is one

	links   map[uint64]*Link // by cookie
	active  []*Link          // with something to post
	watched []*Link          // broken, or closed and lingering
	ended   []*move          // whose Done is due
	lost    int              // sends that were abandoned, and that the fabric has not finished since
	nextTag uint64
	tuner   sockets.Tuner

	// Listeners are matched in the order of posting, so those from taken up to
	// posted are sure to be free. An earlier one may be stuck on a silent peer.
	listeners struct{ taken, posted, wanted uint64 }

	ops         []*Op // by ID
	spareOps    queue
	spareFrames []*Op
	spareMoves  []*move

	progress bool          // something has happened in this Poll
	untried  bool          // there is work, or room, that no descriptor will tell of
	pause    time.Duration // before the next try of what the fabric refused
	warned   bool
	closed   bool
}

const (
	minListeners, maxListeners = 6, 128
	minPause, maxPause         = 200 * time.Microsecond, 50 * time.Millisecond
)

// pinning keeps transports alive until Close: collecting a pin is fatal.
var pinning sync.Map

// New returns a transport on fabric, whose Close it will call.
func New(fabric Fabric, traits Traits) *Transport {
	if traits.Logger == nil {
		traits.Logger = zap.NewNop()
	}
	t := &Transport{traits: traits, fabric: fabric, links: make(map[uint64]*Link)}
	t.registrar, _ = fabric.(Registrar)
	// Tags start at random, so that a stranger cannot fill a receive.
	t.nextTag = 1<<(TagBits-1) | secret()>>(64-TagBits+2)
	if !traits.Stream {
		t.listeners.wanted = minListeners
	}
	if traits.Foreign {
		pinning.Store(t, nil)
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

// NewLink implements [netmod.Transport].
func (t *Transport) NewLink(sink netmod.Sink) (netmod.Link, netmod.Address, error) {
	l := &Link{t: t, sink: sink, cookie: secret() | 1<<63}
	l.conn = t.fabric.NewConn(l)
	t.links[l.cookie] = l
	if !t.traits.Stream {
		t.listeners.wanted = uint64(min(minListeners+len(t.links), maxListeners))
	}
	return l, netmod.Address{Data: l.offer()}, nil
}

// Poll implements [netmod.Transport].
func (t *Transport) Poll() bool {
	t.progress, t.untried = false, false
	if len(t.active) > 0 {
		t.flush()
	}
	// Here, and not when a frame comes, it does not delay the reply.
	t.listen()
	if t.fabric.Poll() {
		t.progress = true
	}
	if len(t.watched) > 0 {
		t.tick()
	}
	if len(t.ended) > 0 {
		t.report()
	}
	if !t.progress {
		return false
	}
	if len(t.active) > 0 {
		t.flush()
	}
	t.pause = 0
	return true
}

func (t *Transport) flush() {
	t.active = slices.DeleteFunc(t.active, func(l *Link) bool {
		l.active = !l.flush()
		return !l.active
	})
}

// listen posts receives for frames, and reports whether there are enough.
func (t *Transport) listen() bool {
	for ring := &t.listeners; ring.posted-ring.taken < ring.wanted; ring.posted++ {
		op, err := t.newFrame(listener, nil)
		if err != nil {
			if ring.posted == ring.taken {
				t.Break(err)
			}
			return false
		}
		op.serial = ring.posted
		if !t.post(op) {
			t.freeFrame(op)
			return false
		}
	}
	return true
}

// Break reports that the fabric as a whole has failed.
func (t *Transport) Break(cause error) {
	for _, l := range t.links {
		l.Break(cause)
	}
}

// heard is told that a listener has finished. An error names no link, and means
// that a peer died in the middle of a frame, or that a stranger sent a long one.
func (t *Transport) heard(op *Op, n int, err error) {
	t.listeners.taken = max(t.listeners.taken, op.serial+1)
	if err == nil && n <= len(op.Buf) {
		t.Deliver(op.Buf[:n])
	}
	t.freeFrame(op)
}

// Arm implements [netmod.Transport].
func (t *Transport) Arm() time.Duration {
	if t.untried || len(t.ended) > 0 {
		return 0
	}
	safe := netmod.Forever
	if !t.listen() || len(t.active) > 0 && !t.traits.Stream {
		t.pause = min(max(2*t.pause, minPause), maxPause)
		safe = t.pause
	}
	if len(t.watched) > 0 {
		safe = min(safe, watchInterval)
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
	for _, op := range t.ops {
		op.pin.Unpin()
	}
	t.ops, t.spareFrames, t.spareOps = nil, nil, queue{}
	pinning.Delete(t)
	return err
}
