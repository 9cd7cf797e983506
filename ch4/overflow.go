package ch4

import (
	"slices"

	"github.com/methane/methane/datatype"
)

// A flood of nonblocking sends first uses up the pool of credit, and then goes on as offers, which
// nothing bounds. In the matcher each would cost about 200 bytes. So once an offer waits for room in
// the pool, the program's later ones wait in an overflow queue, at 48 bytes each. Any other message
// that follows them on the communicator queues there too, to keep its place.
//
// They move on to the matcher, oldest first, as the pool gets room. Until then, a receive that finds
// nothing in the matcher searches the queue. That is linear, so too much of it moves them all at once.
type overflow struct {
	matcher     *matcher
	lender      *lender
	chunks      []*[overflowChunk]overflowEntry // a growing slice of entries would leave its size in garbage
	first, end  int
	searchSteps int // that are left

	// No entry before resume matches pattern, so a repeated probe looks at each entry only once.
	pattern envelope
	resume  int
}

const (
	overflowChunk    = 170 // entries, which fill 8 KiB
	stepsPerOverflow = 16  // of searching, for each entry
)

// An overflowEntry is a small offer's arrival, or a stored message. It has no peer once it is taken.
type overflowEntry struct {
	envelope  envelope
	signature datatype.Signature
	sender    opID
	size      int32
	epoch     uint32
	peer      *peer
	message   *message
}

// stored returns the entry as a message.
func (e *overflowEntry) stored() *message {
	if e.message == nil {
		a := arrival{envelope: e.envelope, signature: e.signature, size: int(e.size), sender: e.sender, small: true, epoch: e.epoch, peer: e.peer}
		e.message = e.peer.dev.messages.get(&a, nil)
	}
	return e.message
}

// overflows reports whether an arrival that no receive has matched belongs in the overflow queue.
func (d *Device) overflows(m *matcher, a *arrival) bool {
	return (m.mailbox != nil && m.overflow != nil || a.small && d.lender.offers != nil) && a.envelope.plane() == user
}

// pushOverflow takes such an arrival.
func (d *Device) pushOverflow(m *matcher, a *arrival, data []byte) {
	m.admit()
	if m.overflow == nil {
		m.overflow = &overflow{matcher: m, lender: &d.lender}
		d.lender.overflows = append(d.lender.overflows, m.overflow)
	}
	q := m.overflow
	if q.end%overflowChunk == 0 {
		q.chunks = append(q.chunks, new([overflowChunk]overflowEntry))
	}
	e := q.at(q.end)
	*e = overflowEntry{a.envelope, a.signature, a.sender, int32(a.size), a.epoch, a.peer, nil}
	if !a.small {
		e.message = d.stash(a, data)
	}
	q.end++
	q.searchSteps += stepsPerOverflow
}

func (q *overflow) at(i int) *overflowEntry { return &q.chunks[i/overflowChunk][i%overflowChunk] }

// peek returns the first message that matches a pattern, or nil.
func (q *overflow) peek(pattern envelope) *message {
	if pattern != q.pattern || q.resume < q.first {
		q.pattern, q.resume = pattern, q.first
	}
	mask := wildMasks[pattern.wildness()]
	for ; q.resume < q.end; q.resume++ {
		q.searchSteps--
		if e := q.at(q.resume); e.peer != nil && e.envelope|mask == pattern {
			return e.stored()
		}
	}
	return nil
}

// takePeeked removes the message that peek has just returned.
func (q *overflow) takePeeked() {
	*q.at(q.resume) = overflowEntry{}
	q.searchSteps -= stepsPerOverflow // so that a queue of mostly gaps comes to an end
}

// advance moves the first entry to the matcher, and if it is a small offer, to the lender.
func (q *overflow) advance() {
	m, l := q.matcher, q.lender
	if e := q.at(q.first); e.peer != nil {
		msg := e.stored()
		m.index(msg)
		if msg.small {
			l.offers = msg.enqueue(l.offers, offerList)
		}
	}
	q.first++
	if q.first%overflowChunk == 0 {
		q.chunks[q.first/overflowChunk-1] = nil
	}
	if q.first == q.end {
		m.overflow = nil
		l.overflows = slices.DeleteFunc(l.overflows, func(other *overflow) bool { return other == q })
	}
}

// endOverflow moves all that is in the overflow queue to the matcher.
func (m *matcher) endOverflow() {
	for m.mailbox != nil && m.overflow != nil {
		m.overflow.advance()
	}
}

// nextOffer returns the oldest small offer that waits for room, or nil if none does in any queue.
func (l *lender) nextOffer() *message {
	for l.offers == nil && len(l.overflows) > 0 {
		l.overflows[0].advance()
	}
	return l.offers
}
