package coll

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// The steps of a round on a board, which board.go describes.

func (b *board) note(rank int, round uint64) *note {
	return &b.notes[rank*int(b.depth)+int(round&(b.depth-1))]
}

// turn returns the record of the collective that a rank's note belongs to. It is written
// before the note's stage, and read only by a rank that is lost.
func (b *board) turn(rank int, round uint64) *uint64 {
	return &b.turns[rank*int(b.depth)+int(round&(b.depth-1))]
}

// begin tells that this rank has come to a round, ahead of posting.
func (b *board) begin(round, turn uint64) {
	*b.turn(b.me, round) = turn
	b.region.Publish(&b.note(b.me, round).stage, begun(round))
}

// outbox starts a round in which no rank posts more than size bytes.
func (k *Call) outbox(b *board, size int) []byte {
	b.region.Tag = k.tag
	if b.isLost && k.err == nil {
		k.rejoin(b)
	}
	b.round++
	if b.inline = size <= noteData; b.inline && b.outruns(b.round) {
		k.catchUp(b, b.round-b.leeway())
	} else if !b.inline && b.round-b.seen >= laneDepth {
		k.catchUp(b, b.round-laneDepth+1)
	}
	if k.err != nil { // the others may still be reading
		return k.temp(size)
	}
	return b.inbox(b.me)[:size]
}

// outruns reports whether a round would reuse a note that somebody may still be reading.
func (b *board) outruns(round uint64) bool { return round-b.seen >= b.depth-lookAhead }

// leeway returns how far a rank is still ahead after it has waited for the others.
func (b *board) leeway() uint64 { return b.depth / 2 }

func (k *Call) catchUp(b *board, round uint64) {
	for rank := 0; rank < b.size && k.err == nil; rank++ {
		from := round
		if round > b.seen+1 && !b.soon(rank, rank+1, round, posted(round)) {
			from = b.seen + 1
		}
		k.trail(b, rank, from, round)
	}
	k.haveSeen(b, round)
}

// haveSeen ends a wait for all ranks to post a round.
func (k *Call) haveSeen(b *board, round uint64) {
	if k.err == nil {
		b.seen = round
	}
}

// trail awaits a rank's notes for rounds that this rank has left without hearing it. That rank
// may have stopped after any of them, to wait for a message of a collective that only it called.
func (k *Call) trail(b *board, rank int, from, to uint64) {
	for round := from; round <= to && k.err == nil; round++ {
		theirs, mine := b.note(rank, round), b.note(b.me, round).print
		k.fail(b.region.Await(k.ctx, &theirs.stage, posted(round), b.member(rank)))
		print := theirs.print
		mem.LoadFence()
		// A rank that has got as far as this one is not stuck, and may have reused the note.
		if k.err == nil && mine.contradicts(print) && !b.hasPosted(rank) {
			k.print = mine
			k.fail(k.mismatch(b.member(rank), print))
		}
	}
}

func (b *board) hasPosted(rank int) bool {
	return b.note(rank, b.round).stage.Load() >= posted(b.round)
}

// Writing cache lines that this core has just read saves fetching them from another. So two
// ranks swap lanes after each round, and more swap the slots that they have for each other.

// inbox returns the memory that a rank posts in this round.
func (b *board) inbox(rank int) []byte {
	lane := rank*laneDepth + int(b.round%laneDepth)
	switch {
	case b.inline:
		return b.note(rank, b.round).data[:]
	case b.size == 2:
		lane = (rank + int(b.round)) & 1
	}
	return b.lanes[lane*limits.lane:][:limits.lane]
}

// slots is outbox for a round in which all ranks use slots, and wait for each other.
func (k *Call) slots(b *board, size int) {
	k.outbox(b, size)
	if traded := &b.traded[b.round%laneDepth]; b.tradesSlots() && k.err == nil && traded.Load() != b.round {
		traded.Store(b.round)
		mem.Fence() // whoever sees the writes that follow must see this too
	}
}

func (b *board) tradesSlots() bool { return !b.inline && b.size > 2 && b.round/laneDepth%2 == 1 }

// slot returns the memory that one rank posts for another, in a round that has so many bytes for each.
func (b *board) slot(from, to, size int) []byte {
	if b.tradesSlots() {
		from, to = to, from
	}
	return b.ownSlot(from, to, size)
}

// ownSlot is a slot in the memory of the rank that posts it.
func (b *board) ownSlot(from, to, size int) []byte {
	if b.size == 2 && !b.inline {
		to = 0
	}
	return b.inbox(from)[to*size:][:size]
}

// vouch checks, after the fact, that the data just read was intact. A rank that waits for only
// some of the others cannot know whether one of the rest has called another collective by
// mistake, which writes to every rank's lane. Such a writer marks the round first.
func (k *Call) vouch(b *board) {
	if !b.tradesSlots() {
		return
	}
	mem.LoadFence()
	if b.traded[b.round%laneDepth].Load() == b.round {
		k.fail(fault.Mismatch.Errorf("another rank has called a different collective"))
	}
}

func (k *Call) post(b *board) { k.postFor(b, ch4.AnySource) }

// postFor posts a note that only the given member waits for.
func (k *Call) postFor(b *board, member int) {
	if k.err == nil {
		b.publish(member, k.print, k.c.turn)
	}
}

func (b *board) publish(member int, print fingerprint, turn uint64) {
	mine := b.note(b.me, b.round)
	mine.print, *b.turn(b.me, b.round) = print, turn
	b.region.PublishTo(member, &mine.stage, posted(b.round))
	// Owning the line already saves a later round a trip to the other cores.
	mem.PrefetchWrite(b.note(b.me, b.round+lookAhead).data[:1])
	mem.SpeculationBarrier()
}

func (k *Call) await(b *board, rank int) {
	if b.seen+1 < b.round {
		if heard := max(b.seen, b.heard[rank]); heard+1 < b.round && !b.hasPosted(rank) {
			k.trail(b, rank, heard+1, b.round-1)
		}
		b.heard[rank] = b.round
	}
	if k.err != nil {
		return
	}
	theirs := b.note(rank, b.round)
	if err := b.region.Await(k.ctx, &theirs.stage, posted(b.round), b.member(rank)); err != nil {
		k.fail(err)
	} else if !k.print.matches(theirs.print) {
		k.fail(k.mismatch(b.member(rank), theirs.print))
	}
}

// follow awaits a rank that does not wait in this round, and so may be well ahead. Fetching a
// note that it has yet to write would hold it up, so it must first have been early many times.
func (k *Call) follow(b *board, rank int) {
	if !b.hasPosted(rank) {
		b.caughtUp = b.round
	} else if b.round-b.caughtUp >= b.leeway()-lookAhead {
		mem.PrefetchRead(b.note(rank, b.round+lookAhead).data[:1])
	}
	k.await(b, rank)
}

func (k *Call) awaitAll(b *board) {
	for distance := 1; distance < b.size; distance++ {
		k.await(b, b.wrap(b.me+distance))
	}
	k.haveSeen(b, b.round)
}

// postAndAwaitAll returns when every rank has posted.
func (k *Call) postAndAwaitAll(b *board) {
	switch {
	case b.size <= limits.star:
		k.post(b)
		k.awaitAll(b)
	case k.err != nil:
	case b.me == 0:
		b.begin(b.round, k.c.turn) // all the others may be lost
		k.awaitAll(b)
		k.post(b)
	default:
		k.postFor(b, b.member(0))
		k.await(b, 0)
		k.haveSeen(b, b.round)
	}
}

// postAndCollect lets root, which may be everybody, read what all ranks have posted. It
// reports whether this rank is to do so.
func (k *Call) postAndCollect(b *board, root int) bool {
	if root == everybody {
		k.postAndAwaitAll(b)
	} else if k.post(b); root == b.me {
		for distance := 1; distance < b.size; distance++ {
			k.follow(b, b.wrap(b.me+distance))
		}
		k.haveSeen(b, b.round)
	}
	return k.err == nil && (root == everybody || root == b.me)
}

// meet is a round without data: a barrier.
func (k *Call) meet(b *board) {
	k.outbox(b, 0)
	k.postAndAwaitAll(b)
}
