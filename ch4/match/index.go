package match

import "math/bits"

// An index finds a queue's oldest entry under a key, which is the entry's envelope ORed with the
// mask of one shape of pattern. It takes in new entries only when it is searched, so a program that
// receives in order never pays for it.
//
// It is a hash table with linear probing. The entries under one key form a circular list, oldest
// to newest, and the key's slot names the newest. Slots and links are 32-bit positions in the queue,
// and keys are read from there. A built-in map would take several times the memory.
type index struct {
	slots []uint32 // position+1, or 0 if free; a power of two of them, or none if the index is stale
	shift uint8    // turns a hash into a slot
	// links has the distance from each position to the next in its list. It reaches only as far as
	// entries share keys: beyond that the distance is 0, which is a list of one.
	links     []uint32
	wildcards bool // some entry that has been taken in is a pattern with one
	end       int  // the positions before this have been taken in
}

// lookUp returns the oldest entry whose key for a shape is the given one, or nil.
func (q *queue[T]) lookUp(s shape, key Envelope) *Entry[T] {
	if q.indexes == nil {
		q.indexes = new([shapes]index)
	}
	x := &q.indexes[s]
	if x.end != q.end || len(x.slots) == 0 {
		q.update(x, s)
	}
	slot := *q.slot(x, masks[s], key)
	if slot == 0 {
		return nil
	}
	for newest := slot - 1; ; {
		oldest := x.next(newest)
		if e := q.at(int(oldest)); !e.removed() {
			return e
		}
		if oldest == newest {
			return nil
		}
		x.link(newest, x.next(oldest))
	}
}

// slot returns the slot that has a key, or the free one where it belongs.
func (q *queue[T]) slot(x *index, mask, key Envelope) *uint32 {
	const goldenRatio = 0x9e3779b97f4a7c15
	at := int(uint64(key) * goldenRatio >> x.shift)
	for x.slots[at] != 0 && q.at(int(x.slots[at]-1)).Envelope()|mask != key {
		at = (at + 1) & (len(x.slots) - 1)
	}
	return &x.slots[at]
}

// update takes in the entries that have been added since the last search.
func (q *queue[T]) update(x *index, s shape) {
	mostKeys := q.end
	if s == wildBoth {
		mostKeys = MaxOffsets
	}
	// The table stays under five eighths full, which keeps probing short.
	if needed := mostKeys*8/5 + 1; needed > len(x.slots) {
		log := bits.Len(uint(needed))
		x.slots = extend(x.slots[:0], 1<<log)
		x.shift = uint8(64 - log)
		x.links = x.links[:0]
		x.end = q.first
		x.wildcards = false
	}
	for ; x.end < q.end; x.end++ {
		e := q.at(x.end)
		position := uint32(x.end)
		if e.removed() {
			continue
		}
		x.wildcards = x.wildcards || !e.envelope.IsExact()
		slot := q.slot(x, masks[s], e.envelope|masks[s])
		if *slot != 0 {
			newest := *slot - 1
			x.link(position, x.next(newest))
			x.link(newest, position)
		}
		*slot = position + 1
	}
}

func (x *index) next(position uint32) uint32 {
	if int(position) >= len(x.links) {
		return position
	}
	return position + x.links[position]
}

func (x *index) link(from, to uint32) {
	if int(from) >= len(x.links) {
		x.links = extend(x.links, 1<<bits.Len32(from))
	}
	x.links[from] = to - from
}

// extend lengthens s with zeros. Unlike append, it allocates no more than is asked for.
func extend(s []uint32, length int) []uint32 {
	if length > cap(s) {
		s = append(make([]uint32, 0, length), s...)
	}
	clear(s[len(s):length])
	return s[:length]
}
