package coll

import (
	"encoding/binary"

	"github.com/methane/methane/datatype"
)

// The algorithms on a board. Each takes at least one round, even for no data, so that
// fingerprints are always compared.

// more reports whether a loop over size bytes has another round, which starts at at.
func (k *Call) more(at, size int) bool { return at == 0 || at < size && k.err == nil }

func (k *Call) bcastOnBoard(b *board, data []byte, root int) {
	for at, step := 0, limits.lane/2; k.more(at, len(data)); at += step {
		k.bcastRound(b, cut(data, at, step), root)
	}
}

func (k *Call) bcastRound(b *board, data []byte, root int) {
	if k.hear(b, data, len(data), root) && b.me != root {
		copy(data, b.inbox(root))
		k.vouch(b)
	}
}

// hear is a round in which root posts its data, of the given size. It reports whether that can be read.
func (k *Call) hear(b *board, data []byte, size, root int) bool {
	if out := k.outbox(b, size); b.me == root {
		copy(out, data)
	}
	if k.post(b); b.me != root {
		k.follow(b, root)
	}
	return k.err == nil
}

// gatherOnBoard fills all at root, which may be everybody, except for its own block.
func (k *Call) gatherOnBoard(b *board, all *blocks, mine []byte, longest, root int) {
	for at := 0; k.more(at, longest); at += limits.lane {
		size := min(longest-at, limits.lane)
		if out := k.outbox(b, size); b.me != root {
			copy(out, cut(mine, at, size))
		}
		if !k.postAndCollect(b, root) {
			continue
		}
		for distance := 1; distance < b.size; distance++ {
			rank := b.wrap(b.me + distance)
			if block := all.buffer(rank); at < block.Size {
				block.Unpack(at, b.inbox(rank)[:size])
			}
		}
	}
}

// share returns how much of a lane each rank's block gets, in whole units.
func (t *team) share(unit int) int { return limits.lane / t.size / unit * unit }

// spread starts a round with size bytes for each rank, which come from at in its piece.
func (k *Call) spread(b *board, src *pieces, at, size int) {
	k.slots(b, b.size*size)
	for rank := 0; rank < b.size && k.err == nil; rank++ {
		if rank != b.me {
			copy(b.slot(b.me, rank, size), cut(src.at(rank), at, size))
		}
	}
}

func (k *Call) scatterOnBoard(b *board, dst []byte, src *pieces, root int) {
	for at, step := 0, b.share(1); k.more(at, len(dst)); at += step {
		part := cut(dst, at, step)
		k.outbox(b, b.size*len(part))
		for distance := 1; b.me == root && distance < b.size && k.err == nil; distance++ {
			rank := b.wrap(root + distance)
			copy(b.ownSlot(root, rank, len(part)), cut(src.at(rank), at, len(part)))
		}
		if k.post(b); b.me == root {
			continue
		}
		if k.follow(b, root); k.err == nil {
			copy(part, b.ownSlot(root, b.me, len(part)))
			k.vouch(b)
		}
	}
}

// alltoallOnBoard leaves out the rank's own block.
func (k *Call) alltoallOnBoard(b *board, dst, src pieces) {
	for at, step := 0, b.share(1); k.more(at, src.each); at += step {
		size := min(src.each-at, step)
		k.spread(b, &src, at, size)
		if !k.postAndCollect(b, everybody) {
			return
		}
		for distance := 1; distance < b.size; distance++ {
			rank := b.wrap(b.me + distance)
			copy(dst.at(rank)[at:at+size], b.slot(rank, b.me, size))
		}
	}
}

// alltoallvOnBoard moves the blocks that fit in a few rounds. Each slot starts with its block's
// size, the longest that its rank posts, from which all know the number of rounds, and the
// block's fingerprint.
func (k *Call) alltoallvOnBoard(b *board, dst, src *blocks) {
	const rounds = 8
	size, longest := b.share(cacheLine), 0
	if b.size == 2 { // each has only one slot
		size = limits.lane
	}
	const header = 32 // copy is slow unless both sides are aligned to this
	step := size - header
	settled := min(rounds*step+1, limits.direct)
	dst.settled, src.settled = settled, settled
	for rank := range b.size {
		if block := src.buffer(rank); rank != b.me && block.Size < settled {
			longest = max(longest, block.Size)
		}
	}
	for at := 0; k.more(at, longest); at += step {
		k.slots(b, limits.lane)
		for distance := 1; distance < b.size && k.err == nil; distance++ {
			rank := b.wrap(b.me + distance)
			slot, block := b.slot(b.me, rank, size), src.buffer(rank)
			binary.NativeEndian.PutUint64(slot, uint64(block.Size))
			binary.NativeEndian.PutUint64(slot[8:], uint64(longest))
			binary.NativeEndian.PutUint64(slot[16:], uint64(k.printOf(block)))
			if at < block.Size && block.Size < settled {
				block.Pack(slot[header:], at)
			}
		}
		k.postAndAwaitAll(b)
		for distance := 1; distance < b.size && k.err == nil; distance++ {
			rank := b.wrap(b.me + distance)
			slot, block := b.slot(rank, b.me, size), dst.buffer(rank)
			longest = max(longest, int(binary.NativeEndian.Uint64(slot[8:])))
			sent, theirs := int(binary.NativeEndian.Uint64(slot)), fingerprint(binary.NativeEndian.Uint64(slot[16:]))
			if k.expect(b, rank, block, sent, theirs) && at < block.Size && block.Size < settled {
				block.Unpack(at, slot[header:])
			}
		}
	}
}

// expect reports whether a rank has posted a block of the size and fingerprint that suit in.
func (k *Call) expect(b *board, rank int, in datatype.Buffer, sent int, theirs fingerprint) bool {
	switch mine := k.printOf(in); {
	case k.err != nil:
	case sent != in.Size:
		k.wrongSize(b.member(rank), sent, in.Size)
	case !mine.matches(theirs):
		k.print = mine
		k.fail(k.mismatch(b.member(rank), theirs))
	}
	return k.err == nil
}

// In a gatherv or a scatterv, the giver's note has the size of each block, and then the block
// itself if it fits. The functions return the size from which blocks are left for messages.

func fitsSized(size, slot int) bool { return size <= slot-8 }

func putSized(slot []byte, block datatype.Buffer) {
	if binary.NativeEndian.PutUint64(slot, uint64(block.Size)); fitsSized(block.Size, len(slot)) {
		block.Pack(slot[8:], 0)
	}
}

func (k *Call) takeSized(b *board, rank int, slot []byte, block datatype.Buffer) {
	if sent := int(binary.NativeEndian.Uint64(slot)); k.expect(b, rank, block, sent, k.print) && fitsSized(sent, len(slot)) {
		block.Unpack(0, slot[8:])
	}
}

func (k *Call) gathervOnBoard(b *board, dst *blocks, mine datatype.Buffer, root int) (settled int) {
	if out := k.outbox(b, noteData); b.me != root {
		putSized(out, mine)
	}
	if k.postAndCollect(b, root) {
		for distance := 1; distance < b.size; distance++ {
			rank := b.wrap(b.me + distance)
			k.takeSized(b, rank, b.inbox(rank), dst.buffer(rank))
		}
	}
	return noteData - 7
}

// noteShare returns how much of a note there is for each other rank.
func (t *team) noteShare() int { return int(noteData/uint32(max(t.size-1, 1))) &^ 7 }

func (k *Call) scattervOnBoard(b *board, mine datatype.Buffer, src *blocks, root int) (settled int) {
	out, size := k.outbox(b, noteData), b.noteShare()
	for distance := 1; b.me == root && distance < b.size; distance++ {
		putSized(out[(distance-1)*size:][:size], src.buffer(b.wrap(root+distance)))
	}
	if k.post(b); b.me != root {
		k.follow(b, root)
		k.takeSized(b, root, b.inbox(root)[(b.wrap(b.me-root)-1)*size:][:size], mine)
	}
	return size - 7
}
