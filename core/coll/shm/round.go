package shm

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// The steps of a round, which buffer.go describes.

const lookAhead = 2 // how many rounds early a flag slot is prefetched

// startRound starts a round in which no rank posts more than size bytes, and returns this rank's memory.
func (b *Buffer) startRound(size int) []byte { return b.start(size, 0) }

// startOneWay is startRound for a round in which some ranks wait for nobody.
func (b *Buffer) startOneWay(size int) []byte { return b.start(size, tune.CollSlotExtension) }

// startTowards is startRound for a round whose data goes to root, which may be [algo.All].
func (b *Buffer) startTowards(root, size int) []byte {
	if root == algo.All {
		return b.startRound(size)
	}
	return b.startOneWay(size)
}

func (b *Buffer) start(size, extension int) []byte {
	b.flags.Tag = b.Tag
	if b.lost && b.Err == nil {
		b.rejoin()
	}
	b.round++
	b.size = size
	switch {
	case size <= SlotData:
		b.place = inSlot
	case size <= extension:
		b.place = inExtension
		b.awaitExtension()
	default:
		b.place = inDataBuffer
		b.awaitDataBuffer()
	}
	if b.outruns(b.round) && b.Err == nil {
		b.awaitRound(b.round - b.leeway())
	}
	switch {
	case b.mayFill():
	case b.trying:
		return nil
	default: // the others may still be reading
		return b.Temp(size)
	}
	return b.dataOf(b.Me)[:size]
}

// awaitExtension waits until nobody reads the extension that this round uses.
func (b *Buffer) awaitExtension() {
	if depth := b.extensionDepth(); b.round-b.seen >= depth-lookAhead {
		b.awaitRound(b.round - depth/2)
	}
}

// awaitDataBuffer waits until nobody reads the data buffers that this round uses.
func (b *Buffer) awaitDataBuffer() {
	if b.round-b.seen >= dataDepth {
		b.awaitRound(b.round - dataDepth + 1)
	}
	if b.Size == 2 && b.Err == nil {
		b.adoptTerms()
	}
}

// startCells is startRound for a round in which all ranks use cells, and wait for each other.
func (b *Buffer) startCells(size int) {
	b.startRound(size)
	mark := &b.transposed[b.round%dataDepth]
	if b.transposes() && b.mayFill() && mark.Load() != b.round {
		mark.Store(b.round)
		mem.Fence() // whoever sees the writes that follow must see this too
	}
}

// checkIntact checks, after the fact, that the data just read was not overwritten. A rank that
// waits for only some of the others cannot know whether one of the rest has called another
// collective by mistake, which writes to every rank's data buffer. startCells marks such a round.
func (b *Buffer) checkIntact() {
	if !b.transposes() {
		return
	}
	mem.LoadFence()
	if b.transposed[b.round%dataDepth].Load() == b.round {
		b.Fail(fault.Mismatch.Errorf("another rank has called a different collective"))
	}
}

// outruns reports whether a round would reuse a flag slot that somebody may still be reading.
func (b *Buffer) outruns(round uint64) bool { return round-b.seen >= b.depth-lookAhead }

// leeway returns how far a rank is still ahead after it has waited for the others.
func (b *Buffer) leeway() uint64 { return b.depth / 2 }

// awaitRound waits until all ranks have posted a round that this one has left.
func (b *Buffer) awaitRound(round uint64) {
	for rank := 0; rank < b.Size && b.Err == nil; rank++ {
		from := round
		if round > b.seen+1 && !b.soon(rank, rank+1, round, posted(round)) {
			from = b.seen + 1
		}
		b.compareRounds(rank, from, round)
	}
	b.setSeen(round)
}

func (b *Buffer) setSeen(round uint64) {
	if b.Err == nil {
		b.seen = round
	}
}

// compareRounds awaits a rank's flags for rounds that this rank has left without doing so. That
// rank may have stopped after any of them, to wait for a message of a collective that only it called.
func (b *Buffer) compareRounds(rank int, from, to uint64) {
	for round := from; round <= to && b.awaitFlag(rank, round, posted(round)); round++ {
		mine := b.slot(b.Me, round).fingerprint
		theirs := b.slot(rank, round).fingerprint
		mem.LoadFence()
		// A rank that has got as far as this one is not stuck, and may have reused the slot.
		if mine != theirs && mine.Contradicts(theirs) && !b.hasPosted(rank) {
			b.Mismatch(b.Member(rank), mine, theirs)
		}
	}
}

// awaitFlag reports whether a rank's flag has reached a value before any failure.
func (b *Buffer) awaitFlag(rank int, round, value uint64) bool {
	if b.Err != nil {
		return false
	}
	flag := &b.slot(rank, round).flag
	if b.trying && flag.Load() < value {
		b.Err, b.blockedBy = errBlocked, b.flags.Wait(flag, value, b.Member(rank))
		return false
	}
	err := b.flags.Await(b.Ctx, flag, value, b.Member(rank))
	if err != nil {
		b.Fail(err)
	}
	return err == nil
}

func (b *Buffer) hasPosted(rank int) bool {
	return b.slot(rank, b.round).flag.Load() >= posted(b.round)
}

// post sets this round's flag. next is the rank whose flag this one will read first, or else itself.
func (b *Buffer) post(next int) { b.publish(ch4.AnySource, b.Fingerprint, b.Turn, next) }

// publish is like post, but wakes only the given member, or all for AnySource.
func (b *Buffer) publish(member int, fingerprint algo.Fingerprint, turn uint64, next int) {
	if !b.mayFill() {
		return
	}
	i := b.index(b.Me, b.round)
	// Owning the later slot already saves its round a trip to the other cores.
	wanted, later := b.slot(next, b.round), b.slot(b.Me, b.round+lookAhead)
	b.slots[i].fingerprint, b.turns[i] = fingerprint, turn
	b.flags.PublishTo(member, &b.slots[i].flag, posted(b.round)+uint64(b.pair.next))
	mem.PrefetchInOrder(mem.PointerTo(wanted), mem.PointerTo(later))
	if b.size > besideFlag && b.place != inDataBuffer {
		b.ownLaterData()
	}
}

// ownLaterData takes the cache lines that a later round needs if it is like this one.
func (b *Buffer) ownLaterData() {
	if b.place == inSlot {
		mem.PrefetchWrite(b.slot(b.Me, b.round+lookAhead).data[besideFlag:b.size])
	} else {
		mem.PrefetchWrite(b.extension(b.Me, b.round+lookAhead)[:min(b.size, tune.CollOwnAhead)])
	}
}

// announce sets this rank's flag to a value short of posted.
func (b *Buffer) announce(round, value, turn uint64) {
	b.turns[b.index(b.Me, round)] = turn
	b.flags.Publish(&b.slot(b.Me, round).flag, value)
}

// await waits for a rank to post this round, and compares its fingerprint.
func (b *Buffer) await(rank int) {
	if b.seen+1 < b.round {
		if last := max(b.seen, b.awaited[rank]); last+1 < b.round && !b.hasPosted(rank) {
			b.compareRounds(rank, last+1, b.round-1)
		}
		if b.Err == nil {
			b.awaited[rank] = b.round
		}
	}
	theirs := b.slot(rank, b.round)
	b.awaitFlag(rank, b.round, posted(b.round))
	if f := theirs.fingerprint; f != b.Fingerprint && !f.Matches(b.Fingerprint) {
		b.Mismatch(b.Member(rank), b.Fingerprint, f)
	}
}

// follow awaits a rank that does not wait in this round, and so may be well ahead. Prefetching
// a slot that it has yet to write would hold it up, so it must first have been early many times.
func (b *Buffer) follow(rank int) {
	if !b.hasPosted(rank) {
		b.caughtUp = b.round
	} else if b.round-b.caughtUp >= b.leeway()-lookAhead {
		mem.PrefetchRead(b.slot(rank, b.round+lookAhead).data[:1])
	}
	b.await(rank)
	if b.Size == 2 && rank != b.Me {
		b.setSeen(b.round)
	}
}

// collect posts, and lets root, which may be [algo.All], read what all ranks have posted. It
// reports whether this rank is to do so.
func (b *Buffer) collect(root int) bool { return b.collectDuring(root, nil) }

// collectDuring is collect for a reader with other work, which it does while the flags are on their way.
func (b *Buffer) collectDuring(root int, work func()) bool {
	// On many ranks only rank 0 reads all flags, and it posts when all the others have.
	centralized := root == algo.All && b.Size > tune.CollFlatRanks
	firstTry := b.mayFill()
	switch {
	case root != algo.All && root != b.Me:
		b.post(b.Me)
		return false
	case !centralized:
		b.post(b.Wrap(b.Me + 1))
	case b.Me != 0:
		b.publish(b.Member(0), b.Fingerprint, b.Turn, 0)
	case b.mayFill():
		b.announce(b.round, begun(b.round), b.Turn) // all the others may be lost
	}
	if work != nil && firstTry {
		work()
	}
	if b.mates.Size > 1 && root == algo.All && !centralized && !b.trying {
		b.holdCoreIfLast()
	}
	for distance := 1; distance < b.Size && (!centralized || b.Me == 0); distance++ {
		if root == algo.All {
			b.await(b.Wrap(b.Me + distance))
		} else {
			b.follow(b.Wrap(b.Me + distance))
		}
	}
	if centralized && b.Me == 0 {
		b.post(b.Me)
	} else if centralized {
		b.await(0)
	}
	b.setSeen(b.round)
	return b.Err == nil
}

// holdCoreIfLast has the last of a core's ranks to post wait for the other cores without yielding.
// Then each of the rest finds the round complete at its first turn.
func (b *Buffer) holdCoreIfLast() {
	for rank := b.mates.Start; b.mates.Has(rank); rank++ {
		if !b.hasPosted(rank) {
			return
		}
	}
	backoff := b.Comm.Device().LastOnCore()
	for rank := range b.Size {
		for !b.hasPosted(rank) {
			if !backoff.Wait() {
				return
			}
		}
	}
}

// Barrier is a round without data.
func (b *Buffer) Barrier() {
	b.startRound(0)
	b.collect(algo.All)
}

// PostFingerprint is a round without data in which nobody waits, except to compare with the
// previous rank if that is asked for. It lets a rank that has called another collective find out.
func (b *Buffer) PostFingerprint(compare bool) {
	b.startRound(0)
	b.post(b.Me)
	if compare && b.Me > 0 {
		b.await(b.Me - 1)
	}
}

// AllArrive reports whether all ranks begin the next collective within a moment.
func (b *Buffer) AllArrive() bool {
	next := b.round + 1
	if b.lost {
		return false
	}
	b.announce(next, begun(next), b.Turn+1)
	return b.soon(0, b.Size, next, begun(next))
}

// SendersArrive is AllArrive for a collective of one round in the flag slots, in which this
// rank waits only for those from one up to another.
func (b *Buffer) SendersArrive(from, to int) bool {
	next := b.round + 1
	needed := next - b.leeway() // see startRound
	if b.lost || b.outruns(next) && !b.soon(0, b.Size, needed, posted(needed)) {
		return false
	}
	return b.soon(from, to, next, posted(next))
}

// soon reports whether the flags of the other ranks from one up to another reach a value within
// a moment. The moment is shorter for a rank that has often been early.
func (b *Buffer) soon(from, to int, round, value uint64) bool {
	const mostTries, mostMisses = 1 << 12, 4
	for rank := from; rank < to; rank++ {
		flag := &b.slot(rank, round).flag
		late := rank != b.Me && flag.Load() < value
		if late && !b.flags.Soon(flag, value, mostTries>>(2*b.misses)) {
			b.misses = min(b.misses+1, mostMisses)
			return false
		}
	}
	b.misses = 0
	return true
}
