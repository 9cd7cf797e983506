package ch4

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/credit"
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fifo"
	"github.com/methane/methane/internal/tune"
)

// This file keeps the messages that arrive before their receives. Each has an entry in its
// communicator's unexpected queue, and what else it takes depends on its first packet:
//
//	Eager            a message with a copy of the data, which credit bounds (package credit)
//	LongEager        the same, which fills as the pieces arrive
//	RTS, RTSDirect   a message with no data
//	RTSNoCredit      nothing: it is deferred, until the credit pool has room for its data
//
// A deferred message is then prefetched: it gets a CTS with no receive behind it, and once its data
// has come it is like an eager one. So a send that fits in a packet waits for its receive only
// while the pool is full. Nothing bounds how many are deferred, which is why they must be so small.

// A message is an unexpected one that has storage.
type message struct {
	header
	data        []byte
	prefetching bool     // its CTS has been sent, and its data is yet to come
	nextFree    *message // see messagePool
}

// A queued is the value of an entry in an unexpected queue.
type queued struct {
	// Deferred messages of one connection and signature share one record here, their template.
	// It gives all of a header but the envelope and the fields below.
	message *message
	send    opID // 0 unless it is deferred
	size    int
}

type unexpectedEntry = match.Entry[queued]

// A store is what a device's unexpected messages share, on all communicators.
type store struct {
	pool     credit.Pool
	messages messagePool
	deferred fifo.Queue[*Comm] // those with deferred messages, which take turns
	claimed  map[*message]bool // deferred ones that a matched probe has taken out of their queue
}

// prefetches is a connection's part of the store.
type prefetches struct {
	targets   map[opID]prefetchTarget // by prefetchID, while the data is yet to come
	templates map[datatype.Signature]*message
}

// A prefetchTarget is the stored message, or else the receive that has taken it meanwhile.
type prefetchTarget struct {
	message *message
	receive opID
}

// addUnexpected queues a message that no receive has matched.
func (c *Comm) addUnexpected(h *header, data []byte) {
	s := &c.dev.store
	if h.kind != packetRTSNoCredit {
		c.unexpected.Add(h.envelope, queued{message: s.add(h, data)})
		return
	}
	c.unexpected.Add(h.envelope, queued{h.peer.template(h), h.send, h.size})
	if !c.hasDeferred {
		c.hasDeferred = true
		s.deferred.Push(c)
	}
	s.prefetch()
}

// template returns the shared record (see queued) for a deferred message that has come on this connection.
func (f *prefetches) template(h *header) *message {
	if f.templates[h.signature] == nil {
		if len(f.templates) >= tune.DeferredSignatures {
			clear(f.templates)
		}
		put(&f.templates, h.signature, &message{header: *h})
	}
	return f.templates[h.signature]
}

func headerOf(e *unexpectedEntry) header {
	h := e.Value.message.header
	if e.Value.send != 0 {
		h.envelope = e.Envelope()
		h.send = e.Value.send
		h.size = e.Value.size
	}
	return h
}

// messageOf returns an entry's message. A deferred one gets storage, and ceases to be deferred.
func (s *store) messageOf(e *unexpectedEntry) *message {
	if e.Value.send != 0 {
		h := headerOf(e)
		e.Value = queued{message: s.messages.get(&h, nil)}
	}
	return e.Value.message
}

func (c *Comm) takeUnexpected(e *unexpectedEntry) *message {
	msg := c.dev.store.messageOf(e)
	c.unexpected.Remove(e)
	return msg
}

// dropUnexpectedIf drops the unexpected messages that nobody will receive.
func (c *Comm) dropUnexpectedIf(unwanted func(header) bool) {
	for e := range c.unexpected.All() {
		if unwanted(headerOf(e)) {
			c.drop(c.takeUnexpected(e))
		}
	}
}

func (c *Comm) drop(msg *message) {
	msg.decline(c)
	c.dev.store.release(msg)
}

// refuse drops a message that has come after its communicator has ended. c is nil if that has been released.
func (d *Device) refuse(h *header, c *Comm) {
	if h.envelope.Offset() == user && (c == nil || c.revoked == nil) && !d.closing {
		d.cfg.Logger.Warn("dropped a message for a communicator that is closed here",
			zap.Int32("from world rank", h.peer.Process().Name.Rank),
			zap.Int64("tag", int64(h.envelope.Tag())))
	}
	if h.kind.isEager() && h.peer.account.Consume(h.size) {
		h.peer.returnCredit()
	}
	h.decline(c)
}

// rejectForged ends the connection of a message that its sender cannot have sent, and reports whether it did.
func (c *Comm) rejectForged(h header) bool {
	forged := !c.couldSend(h.peer, h.envelope)
	if forged {
		e := h.envelope
		h.peer.Fail(fmt.Errorf("malformed envelope %#x: the sender is not member %d", e, e.Source()))
	}
	return forged
}

// add stores a message, and charges for its data.
func (s *store) add(h *header, data []byte) *message {
	if h.kind == packetEager {
		h.peer.account.Store(h.size, s.anyDeferred())
		h.peer.returnCredit()
	}
	if h.kind == packetRTS { // whose data has no credit
		data = nil
	}
	msg := s.messages.get(h, data)
	if h.kind == packetLongEager {
		h.peer.incoming.message = msg
	}
	return msg
}

// holdClaimed keeps a message that the program has claimed among those to be prefetched, since its
// sender may have to go on before the program receives it.
func (s *store) holdClaimed(msg *message) {
	if msg.kind == packetRTSNoCredit && !msg.prefetching {
		put(&s.claimed, msg, true)
		s.prefetch()
	}
}

// release frees a message, and spends the room that this makes: first on the deferred messages,
// and then on restoring the window of the message's sender.
func (s *store) release(msg *message) {
	p := msg.peer
	if msg.kind == packetEager || msg.prefetching {
		p.account.Release(msg.size)
	}
	if msg.kind == packetLongEager && msg.epoch == p.Epoch() {
		p.account.Consume(msg.size)
		if p.incoming.message == msg {
			p.incoming.message = nil
		}
	}
	if msg.kind == packetRTSNoCredit {
		delete(s.claimed, msg)
		if p.targets[msg.prefetchID()].message == msg {
			delete(p.targets, msg.prefetchID())
		}
	}
	s.messages.put(msg)
	s.useRoom(p)
}

func (s *store) useRoom(p *peer) {
	if !s.anyDeferred() || s.prefetch() {
		p.account.Refill()
	}
	p.returnCredit()
}

func (s *store) anyDeferred() bool { return s.deferred.Len()|len(s.claimed) != 0 }

// prefetch starts on the deferred messages that the pool has room for, each communicator's in the
// order of their arrival. It reports whether that was all of them.
func (s *store) prefetch() (all bool) {
	for msg := range s.claimed {
		if msg.canPrefetch() {
			if !msg.peer.reserve(msg.size) {
				return false
			}
			msg.startPrefetch()
		}
		delete(s.claimed, msg)
	}
	for s.deferred.Len() > 0 {
		c := *s.deferred.Front()
		e := c.unexpected.Oldest(func(q *queued) bool { return q.send != 0 && q.message.canPrefetch() })
		if e != nil && !e.Value.message.peer.reserve(e.Value.size) {
			return false
		}
		s.deferred.Pop()
		c.hasDeferred = e != nil
		if e != nil {
			s.deferred.Push(c)
			s.messageOf(e).startPrefetch()
		}
	}
	return true
}

// canPrefetch reports whether the connection that the message came on is still in full use.
func (h *header) canPrefetch() bool {
	return h.epoch == h.peer.Epoch() && h.peer.State() < conn.Flushing && !h.peer.dev.closing
}

// reserve reports whether there is room for one more prefetch from the peer, and charges for it.
func (p *peer) reserve(size int) bool {
	return len(p.targets)+p.backlog.Len() < tune.MaxPrefetches && p.account.Reserve(size)
}

// prefetchID stands for the receive in a prefetch's CTS. No op has such an id.
func (h *header) prefetchID() opID { return h.send &^ isOpID }

func (msg *message) startPrefetch() {
	p := msg.peer
	p.sendControl(packetCTS, uint64(msg.send), uint64(msg.size), uint64(msg.prefetchID()), "")
	if msg.size == 0 { // no Data packet will come
		msg.kind = packetEager
		return
	}
	msg.prefetching = true
	put(&p.targets, msg.prefetchID(), prefetchTarget{message: msg})
}

// redirectPrefetch has a message's data go to a receive, and reports whether it is being prefetched.
func (f *prefetches) redirectPrefetch(h *header, receive opID) bool {
	_, underWay := f.targets[h.prefetchID()]
	if underWay {
		f.targets[h.prefetchID()] = prefetchTarget{receive: receive}
	}
	return underWay
}

// onPrefetchedData takes the one Data packet of a prefetch, and reports whether it made sense.
func (p *peer) onPrefetchedData(id opID, data []byte) bool {
	s := &p.dev.store
	target := p.targets[id]
	delete(p.targets, id)
	defer s.useRoom(p)
	if msg := target.message; msg != nil {
		if len(data) != msg.size {
			return false
		}
		s.messages.fill(msg, data)
		msg.kind = packetEager
		msg.prefetching = false
	} else if o := p.findOp(target.receive); o != nil { // which may have room for less
		return len(data) >= o.length && o.onData(data[:o.length])
	}
	return true
}
