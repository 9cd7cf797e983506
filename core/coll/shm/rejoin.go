package shm

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
)

// A rank that has skipped a collective is lost: it does not know how many rounds the others went
// on to use. So each rank records which collective each of its rounds belongs to, before it sets
// the round's flag. At its next collective, the lost rank rejoins the others by reading that.

// Skip records that this rank has left the present collective unfinished, and so is lost.
func (b *Buffer) Skip() { b.lost = true }

// Lost reports whether this rank has yet to rejoin the others.
func (b *Buffer) Lost() bool { return b.lost }

// rejoin finds the first round of this collective, and posts empty slots for those before it.
func (b *Buffer) rejoin() {
	b.round = 0
	for i := range b.depth {
		if flag := b.slot(b.Me, i).flag.Load(); flag%flagsPerRound <= uint64(allTerms) {
			b.round = max(b.round, flag/flagsPerRound)
		}
	}
	clear(b.awaited)
	b.size = 0
	for turn := b.turnOf(b.round + 1); turn < b.Turn; turn = b.turnOf(b.round + 1) {
		b.round++
		if b.outruns(b.round) {
			b.awaitRound(b.round - b.leeway())
		}
		b.publish(ch4.AnySource, algo.Skipped, turn, b.Me)
	}
	if b.Err == nil {
		b.lost = false
		b.announce(b.round+1, begun(b.round+1), b.Turn) // for the others that are lost
	}
}

// turnOf returns the collective that a round belongs to. Any rank that has begun the round
// knows. If none has, and all are lost, it goes to the earliest collective that any is in.
// After a failure it returns the present collective.
func (b *Buffer) turnOf(round uint64) uint64 {
	if b.Err == nil && b.slot(b.Me, round).flag.Load() < begun(round) {
		b.announce(round, asking(round), b.Turn)
	}
	for rank := 0; rank < b.Size && b.awaitFlag(rank, round, asking(round)); rank++ {
		turn := &b.turns[b.index(rank, round)]
		if *turn < b.Turn && !b.awaitFlag(rank, round, begun(round)) {
			break
		}
		if b.slot(rank, round).flag.Load() >= begun(round) {
			return *turn
		}
	}
	return b.Turn
}
