package ch4

import "math/bits"

// An index maps envelopes to the heads of lists. It is a linear-probing hash table,
// because a built-in map's insert and delete would double the cost of a receive.
type index[T any] struct {
	// Usually there is one list or none. It lives here, with no hashing and no table.
	only indexEntry[T]

	entries []indexEntry[T] // a power of two; it grows when five eighths full
	used    int
	shift   uint8
}

type indexEntry[T any] struct {
	key  envelope
	head *T // nil if the entry is free
}

func (x *index[T]) home(key envelope) int { return int(uint64(key) * 0x9e3779b97f4a7c15 >> x.shift) }

// probe returns the place of key, or the free place where it belongs.
func (x *index[T]) probe(key envelope) int {
	at := x.home(key)
	for x.entries[at].head != nil && x.entries[at].key != key {
		at = (at + 1) & (len(x.entries) - 1)
	}
	return at
}

// find returns the head under key, or nil, and its place until the next change.
func (x *index[T]) find(key envelope) (head *T, at int) {
	if x.used > 0 {
		return x.search(key)
	}
	if x.only.key == key {
		return x.only.head, 0
	}
	return nil, 0
}

func (x *index[T]) search(key envelope) (head *T, at int) {
	at = x.probe(key)
	return x.entries[at].head, at
}

// insert makes head the list under key, or returns the one that is there already.
func (x *index[T]) insert(key envelope, head *T) (present *T) {
	if x.used == 0 {
		if x.only.head == nil {
			x.only = indexEntry[T]{key, head}
			return nil
		}
		if x.only.key == key {
			return x.only.head
		}
		x.enter(x.only.key, x.only.head)
		x.only.head = nil
	}
	return x.enter(key, head)
}

func (x *index[T]) enter(key envelope, head *T) (present *T) {
	if 8*x.used >= 5*len(x.entries) {
		x.grow()
	}
	e := &x.entries[x.probe(key)]
	if e.head != nil {
		return e.head
	}
	e.key, e.head = key, head
	x.used++
	return nil
}

func (x *index[T]) grow() {
	old := x.entries
	x.entries = make([]indexEntry[T], max(4, 2*len(old)))
	x.shift = uint8(64 - bits.TrailingZeros(uint(len(x.entries))))
	for _, e := range old {
		if e.head != nil {
			x.entries[x.probe(e.key)] = e
		}
	}
}

// replace gives the list at a place a new head. A nil head deletes it.
func (x *index[T]) replace(at int, head *T) {
	if x.used == 0 {
		x.only.head = head
	} else {
		x.replaceEntry(at, head)
	}
}

func (x *index[T]) replaceEntry(at int, head *T) {
	x.entries[at].head = head
	if head != nil {
		return
	}
	const keep = 1 << 16 // a larger table goes when it empties
	if x.used--; x.used == 0 {
		if len(x.entries) > keep {
			x.entries = nil
		}
		return
	}
	// Entries that probed past the hole move back, so that no tombstone is needed.
	mask := len(x.entries) - 1
	for next := (at + 1) & mask; x.entries[next].head != nil; next = (next + 1) & mask {
		if (next-x.home(x.entries[next].key))&mask >= (next-at)&mask {
			x.entries[at], x.entries[next].head = x.entries[next], nil
			at = next
		}
	}
}
