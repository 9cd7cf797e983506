package ch4

import (
	"slices"

	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// A loopback is the link from a rank to itself, which spares the protocols a special case.
type loopback struct {
	sink      netmod.Sink
	pending   bool
	queued    loopBatch
	spare     loopBatch
	receivers map[uint64]*netmod.Transfer
	lastKey   uint64

	engine  *progress.Engine
	copies  queue[selfCopy] // too long to make under the lock
	copying bool            // a piece of the first is with the engine
}

type selfCopy struct {
	to, from *netmod.Transfer
	done     int
}

// copyToSelf is a variable so that a test can hold a copy up.
var copyToSelf = func(to, from []byte) { copy(to, from) }

type loopBatch struct {
	events []loopEvent
	bodies []byte
}

// A loopEvent is a packet, or the end of a transfer.
type loopEvent struct {
	head     netmod.Head
	bodyEnd  int
	transfer *netmod.Transfer
	err      error
}

func (*loopback) Connect(netmod.Address) error   { return nil }
func (*loopback) MaxBody() int                   { return tune.SelfQueueBytes / 4 }
func (*loopback) Expose(*netmod.Transfer) uint64 { return 0 }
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
	l.queued.events, l.pending = append(l.queued.events, e), true
}

func (l *loopback) Recv(t *netmod.Transfer, _ uint64) (uint64, error) {
	if l.receivers == nil {
		l.receivers = map[uint64]*netmod.Transfer{}
	}
	l.lastKey++
	l.receivers[l.lastKey] = t
	return l.lastKey, nil
}

func (l *loopback) Send(t *netmod.Transfer, key uint64) {
	receiver := l.receivers[key]
	delete(l.receivers, key)
	switch {
	case receiver == nil:
		l.queue(loopEvent{transfer: t, err: netmod.ErrStopped})
	case len(t.Buf) > tune.SelfCopyBytes:
		l.copies.push(selfCopy{to: receiver, from: t})
	default:
		copy(receiver.Buf, t.Buf)
		l.queue(loopEvent{transfer: receiver})
		l.queue(loopEvent{transfer: t})
	}
}

// copyPiece has the next piece of a long copy made without the lock.
func (l *loopback) copyPiece() {
	c := *l.copies.front()
	end := min(c.done+tune.SelfCopyBytes, len(c.from.Buf))
	l.copying = true
	l.engine.Defer(func() {
		copyToSelf(c.to.Buf[c.done:end], c.from.Buf[c.done:end])
		l.engine.Lock()
		defer l.engine.Unlock()
		l.copying, l.pending = false, true
		l.copies.front().done = end
		if end == len(c.from.Buf) {
			l.copies.pop()
			l.queue(loopEvent{transfer: c.to})
			l.queue(loopEvent{transfer: c.from})
		}
	})
}

func (l *loopback) Stop(t *netmod.Transfer) {
	for key, receiver := range l.receivers {
		if receiver == t {
			l.Refuse(key)
		}
	}
}

func (l *loopback) Refuse(key uint64) {
	if receiver := l.receivers[key]; receiver != nil {
		delete(l.receivers, key)
		l.queue(loopEvent{transfer: receiver, err: netmod.ErrStopped})
	}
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

func (l *loopback) poll() {
	batch := l.queued
	l.queued, l.pending = loopBatch{l.spare.events[:0], l.spare.bodies[:0]}, false
	start := 0
	for _, e := range batch.events {
		if e.transfer != nil {
			e.transfer.Done(e.err)
		} else {
			l.sink.Packet(e.head, batch.bodies[start:e.bodyEnd])
		}
		start = e.bodyEnd
	}
	l.spare = batch
	if l.copies.len() > 0 && !l.copying {
		l.copyPiece()
	}
}
