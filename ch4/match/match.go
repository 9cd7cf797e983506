// Package match pairs the messages of one communicator with its receives, by MPI's rules:
//
//	a message arrives    takes the oldest [Posted] receive that matches it, or joins [Unexpected]
//	a receive starts     takes the oldest [Unexpected] message that matches it, or joins [Posted]
//
// Both are queues in the order of arrival (queue.go). A search looks at the oldest entry, which is
// nearly always the one, scans a queue that is short, and otherwise uses a hash index (index.go).
// So its amortized cost does not depend on how much is waiting.
//
// The package knows receives and messages only as values of the caller's types. The zero value of
// either queue is empty and ready for use. The caller does the locking.
package match

import (
	"iter"
	"sort"
)

// Posted holds the receives that wait for a message. It may keep a reference to one that has gone.
type Posted[R any] struct {
	queue queue[receive[R]]
	posts uint64 // so far
}

type receive[R any] struct {
	sequence uint64
	value    R
}

// Len returns how many receives wait.
func (p *Posted[R]) Len() int { return p.queue.live }

// Add posts a receive, and returns its sequence number, which is higher than any before.
func (p *Posted[R]) Add(pattern Envelope, value R) (sequence uint64) {
	if p.queue.end == p.queue.limit {
		p.queue.makeRoom()
	}
	p.posts++
	p.queue.push(pattern, receive[R]{p.posts, value})
	return p.posts
}

// Take removes and returns the oldest receive that matches a message, or else the zero R.
func (p *Posted[R]) Take(message Envelope) (value R) {
	e := p.queue.oldest
	if e != nil && e.envelope != message {
		e = p.find(message)
	}
	if e != nil {
		value = e.Value.value
		p.queue.remove(e)
	}
	return value
}

// IsNext reports whether a message would go to a certain posted receive, which matches it.
func (p *Posted[R]) IsNext(message Envelope, sequence uint64) bool {
	return p.queue.oldest.Value.sequence == sequence || p.find(message).Value.sequence == sequence
}

// Remove takes out the receive with a sequence number, which must still be posted.
func (p *Posted[R]) Remove(sequence uint64) {
	e := p.queue.oldest
	if e.Value.sequence != sequence {
		e = p.withSequence(sequence)
	}
	p.queue.remove(e)
}

func (p *Posted[R]) withSequence(sequence uint64) *Entry[receive[R]] {
	q := &p.queue
	if newest := q.at(q.end - 1); newest.Value.sequence == sequence { // as after a probe that finds nothing
		return newest
	}
	return q.at(sort.Search(q.end, func(i int) bool { return q.at(i).Value.sequence >= sequence }))
}

func (p *Posted[R]) find(message Envelope) *Entry[receive[R]] {
	q := &p.queue
	if q.oldest.envelope.matches(message) {
		return q.oldest
	}
	if q.isShort() {
		for i := q.first + 1; i < q.end; i++ {
			if e := q.at(i); e.envelope.matches(message) { // which a removed entry never does
				return e
			}
		}
		return nil
	}
	// Receives are indexed by their whole patterns, and up to four of those match the message.
	oldest := q.lookUp(exact, message)
	if q.indexes[exact].wildcards {
		for _, mask := range masks[wildSource:] {
			e := q.lookUp(exact, message|mask)
			if e != nil && (oldest == nil || e.Value.sequence < oldest.Value.sequence) {
				oldest = e
			}
		}
	}
	return oldest
}

// Unexpected holds the messages that wait for a receive. Each takes 8 bytes beside its M, and up
// to 20 more for each shape of pattern that has had to search a long queue.
type Unexpected[M any] struct{ queue queue[M] }

// Len returns how many messages wait.
func (u *Unexpected[M]) Len() int { return u.queue.live }

// Add appends a message. That invalidates every [Entry] that has been returned.
func (u *Unexpected[M]) Add(message Envelope, value M) {
	if u.queue.end == u.queue.limit {
		u.queue.makeRoom()
	}
	u.queue.push(message, value)
}

// Find returns the oldest message that a pattern matches, or nil.
func (u *Unexpected[M]) Find(pattern Envelope) *Entry[M] {
	q, shape := &u.queue, pattern.shape()
	mask := masks[shape]
	if q.oldest == nil || q.oldest.envelope|mask == pattern {
		return q.oldest
	}
	if !q.isShort() {
		return q.lookUp(shape, pattern)
	}
	for i := q.first + 1; i < q.end; i++ {
		if e := q.at(i); e.envelope|mask == pattern { // which a removed entry never is
			return e
		}
	}
	return nil
}

// Remove takes a message out of the queue, and invalidates its entry.
func (u *Unexpected[M]) Remove(e *Entry[M]) {
	var zero M
	e.Value = zero
	u.queue.remove(e)
}

// All visits the messages, oldest first. The loop's body may remove any, and must add none.
func (u *Unexpected[M]) All() iter.Seq[*Entry[M]] {
	return func(yield func(*Entry[M]) bool) {
		for i := u.queue.first; i < u.queue.end; i++ {
			if e := u.queue.at(i); !e.removed() && !yield(e) {
				return
			}
		}
	}
}

// Oldest returns the oldest message that is wanted, or nil. Each call goes on from where the one
// before stopped, so a message that has once been passed over must never become wanted.
func (u *Unexpected[M]) Oldest(wanted func(*M) bool) *Entry[M] {
	for q := &u.queue; q.cursor < q.end; q.cursor++ {
		if e := q.at(q.cursor); !e.removed() && wanted(&e.Value) {
			return e
		}
	}
	return nil
}
