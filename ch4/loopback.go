package ch4

import (
	"slices"

	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/fifo"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// A loopback is the link from a rank to itself, which spares the protocols a special case.
type loopback struct {
	sink      netmod.Sink
	engine    *progress.Engine
	pending   bool // queued has events
	queued    loopBatch
	spare     loopBatch
	receivers fifo.Queue[*netmod.Transfer] // each CTS is answered in turn, so they need no keys
}

// copyToSelf is a variable so that a test can hold a copy up.
var copyToSelf = func(to, from []byte) { copy(to, from) }

type loopBatch struct {
	events []loopEvent
	bodies []byte
}

// A loopEvent is a packet, or else a transfer.
type loopEvent struct {
	head     netmod.Head
	bodyEnd  int
	to, from *netmod.Transfer // from is nil if the sender has refused
	copied   int
}

func (*loopback) Connect(netmod.Address) error   { return nil }
func (*loopback) MaxBody() int                   { return tune.SelfQueueBytes / 4 }
func (*loopback) Expose(*netmod.Transfer) uint64 { return 0 }
func (*loopback) Stop(*netmod.Transfer)          {} // it ends soon anyway
func (*loopback) Close()                         {}

func (l *loopback) Reserve(n int) ([]byte, bool) {
	used := len(l.queued.bodies)
	if used+n > tune.SelfQueueBytes {
		return nil, false
	}
	l.queued.bodies = slices.Grow(l.queued.bodies, n)[:used+n]
	return l.queued.bodies[used:], true
}

func (l *loopback) Commit(h netmod.Head, _ bool) { l.queue(loopEvent{head: h}) }

func (l *loopback) queue(e loopEvent) {
	e.bodyEnd = len(l.queued.bodies)
	l.queued.events = append(l.queued.events, e)
	l.pending = true
}

func (l *loopback) Recv(t *netmod.Transfer, _ uint64) (uint64, error) {
	l.receivers.Push(t)
	return 0, nil
}

func (l *loopback) Send(t *netmod.Transfer, _ uint64) {
	e := loopEvent{to: l.receivers.Pop(), from: t}
	if len(t.Buf) <= tune.SelfCopyBytes {
		e.copied = copy(e.to.Buf, t.Buf)
	}
	l.queue(e)
}

func (l *loopback) Refuse(uint64) { l.queue(loopEvent{to: l.receivers.Pop()}) }

// copyPiece has the next piece of a long copy made without the lock.
func (l *loopback) copyPiece(e loopEvent) {
	l.engine.Defer(func() {
		end := min(e.copied+tune.SelfCopyBytes, len(e.from.Buf))
		copyToSelf(e.to.Buf[e.copied:], e.from.Buf[e.copied:end])
		e.copied = end
		l.engine.Lock()
		defer l.engine.Unlock()
		l.queue(e)
	})
}

// deliverToSelf takes the rank's messages to itself as far as they can go. Both ends of their
// handshakes are here, so one that has met its receive is complete when this returns, unless it
// is longer than tune.SelfCopyBytes.
func (d *Device) deliverToSelf() {
	for d.loop.pending {
		d.loop.poll()
		d.self.advance()
	}
}

// catchUpWithSelf is deliverToSelf outside a poll.
func (d *Device) catchUpWithSelf() {
	if !d.closing { // or a copy could start after Close has returned
		d.deliverToSelf()
	}
}

// endsByLoopback reports whether a wait for the op is over without a poll of the transports.
func (o *op) endsByLoopback() bool {
	if o.peer != o.dev.self {
		return false
	}
	o.dev.catchUpWithSelf()
	return o.state == opDone || o.state == opClaimed
}

func (l *loopback) poll() {
	batch := l.queued
	l.queued = loopBatch{l.spare.events[:0], l.spare.bodies[:0]}
	l.pending = false
	start := 0
	for _, e := range batch.events {
		switch {
		case e.to == nil:
			l.sink.Packet(e.head, batch.bodies[start:e.bodyEnd])
		case e.from == nil:
			e.to.Done(netmod.ErrStopped)
		case e.copied < len(e.from.Buf):
			l.copyPiece(e)
		default:
			e.to.Done(nil)
			e.from.Done(nil)
		}
		start = e.bodyEnd
	}
	l.spare = batch
}
