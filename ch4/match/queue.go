package match

import (
	"slices"

	"github.com/methane/methane/internal/tune"
)

// A queue is an array of entries in the order of their arrival. Removing an entry only marks it,
// so entries need no links, and an index needs no deletion. The marked ones are dropped when the
// queue empties, when they are the last of a queue with no index, or when they have become many
// enough to pay for moving the others up.
type queue[T any] struct {
	// The array is in chunks, because one growing slice would leave several times its size in garbage.
	chunks     []*[chunkEntries]Entry[T]
	first, end int            // the positions in use
	oldest     *Entry[T]      // at first, and never a removed one; nil if there is none
	limit      int            // the end at which makeRoom must come before the next push
	live       int            // how many entries are not removed
	cursor     int            // see [Unexpected.Oldest]
	indexes    *[shapes]index // made by the first search of a long queue
}

// chunkEntries is small, since every communicator that is used has a chunk.
const chunkEntries = 16

// An Entry is a queued value with its envelope.
type Entry[T any] struct {
	envelope Envelope
	Value    T
}

// removedBit marks a removed entry. No envelope has it, as its offset is below [MaxOffsets].
const removedBit = 1 << 63

// Envelope returns the envelope that the entry was added with.
func (e *Entry[T]) Envelope() Envelope { return e.envelope &^ removedBit }

func (e *Entry[T]) removed() bool { return e.envelope&removedBit != 0 }

func (q *queue[T]) at(position int) *Entry[T] {
	return &q.chunks[uint(position)/chunkEntries][uint(position)%chunkEntries]
}

// isShort reports whether scanning the queue is quicker than keeping an index of it.
func (q *queue[T]) isShort() bool { return q.end-q.first <= tune.MatchScan }

func (q *queue[T]) push(envelope Envelope, value T) {
	e := q.at(q.end)
	*e = Entry[T]{envelope, value}
	if q.oldest == nil {
		q.oldest = e
	}
	q.end++
	q.live++
}

// makeRoom lets the queue go on to the end of another chunk.
func (q *queue[T]) makeRoom() {
	// A small queue may be mostly gaps, which makes compaction rare. In a flood, memory matters more.
	if q.end-q.live > min(2*q.live, q.live/4+tune.MatchGaps) {
		q.compact()
	}
	if q.end == len(q.chunks)*chunkEntries {
		q.chunks = append(q.chunks, new([chunkEntries]Entry[T]))
	}
	q.limit = (q.end/chunkEntries + 1) * chunkEntries
}

func (q *queue[T]) remove(e *Entry[T]) {
	e.envelope |= removedBit
	q.live--
	switch {
	case e != q.oldest:
		// Gaps at the end are used again, or a goroutine that receives in a loop behind others that
		// wait would make the queue long.
		for q.indexes == nil && q.at(q.end-1).removed() {
			q.end--
		}
		q.cursor = min(q.cursor, q.end)
	case q.live > 0:
		for q.oldest.removed() {
			q.first++
			q.oldest = q.at(q.first)
		}
	case q.limit <= chunkEntries && q.end <= tune.MatchScan: // it has neither grown nor been indexed
		q.first = 0
		q.end = 0
		q.cursor = 0
		q.oldest = nil
	default:
		q.first = q.end
		q.compact()
	}
}

// compact moves the live entries to the front, which makes the indexes start afresh.
func (q *queue[T]) compact() {
	kept := 0
	for i := q.first; i < q.end; i++ {
		if e := q.at(i); !e.removed() {
			moved := *e
			*e = Entry[T]{}
			*q.at(kept) = moved
			kept++
		}
	}
	q.first = 0
	q.end = kept
	q.limit = kept
	q.cursor = 0
	q.oldest = nil
	if kept > 0 {
		q.oldest = q.at(0)
	}
	if len(q.chunks)*chunkEntries > max(tune.MatchKept, 4*kept+chunkEntries) {
		q.chunks = slices.Clone(q.chunks[:kept/chunkEntries+1])
		q.indexes = nil
	}
	if q.indexes != nil {
		for i := range q.indexes {
			q.indexes[i].slots = q.indexes[i].slots[:0]
		}
	}
}
