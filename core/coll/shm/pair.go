package shm

import (
	"time"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
)

// Two ranks must agree on which data buffer is whose, and do best to agree on how to write to it.
// Rank 0 decides both, and adds its terms to each flag. A round on the data buffers follows those
// of the round before, whose flag both ranks have seen. So a rank that has skipped a collective needs
// no memory of it.
//
// If the two cores share no cache, data goes twice as fast through memory, by non-temporal stores,
// as from one cache to the other. If they share one, it goes half as fast. Nothing tells a virtual
// machine which holds, and it changes as threads move. So now and then rank 0 tries either kind of
// store, and times its own writing and reading. Only the copying differs, never a result.

// terms say how a round uses the data buffers of two ranks.
type terms uint8

const (
	swapped     terms = 1 << iota // each rank writes to the buffer with the other's number
	nonTemporal                   // long data bypasses the caches

	allTerms = swapped | nonTemporal
)

// A direction is the kind of a timed copy.
type direction uint8

const (
	writing direction = iota
	reading
	directions
)

// A pair is a rank's part in this. All but now is rank 0's.
type pair struct {
	now, next terms
	copies    int                          // long ones, since the trials began
	costs     [2][directions]datatype.Cost // the least, with ordinary and with non-temporal stores
}

// trialCopies is the length of each trial. Only its second half counts, since the first still finds
// the cache lines where the other kind of store has left them.
const trialCopies = 10

// adoptTerms starts a round on the data buffers.
func (b *Buffer) adoptTerms() {
	p := &b.pair
	p.now = terms(b.slot(0, b.round-1).flag.Load()) & allTerms
	if b.Me == 0 {
		p.next = p.next&^swapped | ^p.now&swapped
	}
}

// put is copy, to the memory that this rank posts.
func (b *Buffer) put(dst, src []byte) {
	if len(src) < tune.CollTimedCopy {
		copy(dst, src)
	} else {
		b.putLong(dst, src[:min(len(src), len(dst))])
	}
}

func (b *Buffer) putLong(dst, src []byte) {
	began := b.startTiming(len(src))
	if b.pair.now&nonTemporal != 0 && b.place == inDataBuffer {
		mem.CopyNonTemporal(dst, src)
		mem.StoreFence()
	} else {
		copy(dst, src)
	}
	b.endTiming(writing, len(src), began)
}

// take is copy, from the memory that another rank has posted.
func (b *Buffer) take(dst, src []byte) {
	began := b.startTiming(len(dst))
	copy(dst, src)
	b.endTiming(reading, len(dst), began)
}

// startTiming returns the time if the copy that follows is part of a trial, and otherwise 0.
func (b *Buffer) startTiming(size int) time.Duration {
	if size < tune.CollTimedCopy {
		return 0
	}
	return b.countCopy()
}

func (b *Buffer) countCopy() time.Duration {
	p := &b.pair
	if b.Size != 2 || b.Me != 0 || b.place != inDataBuffer || !mem.HasNonTemporal {
		return 0
	}
	p.copies++
	switch {
	case p.copies > 2*trialCopies+tune.CollTrialPeriod:
		*p = pair{now: p.now, next: p.next &^ nonTemporal}
	case p.copies > 2*trialCopies:
	default:
		return spin.Clock()
	}
	return 0
}

func (b *Buffer) endTiming(d direction, size int, began time.Duration) {
	if began != 0 {
		mem.Fence() // or the last stores would go untimed
		b.pair.record(d, datatype.CostOf(size, spin.Clock()-began))
	}
}

// record takes the cost of a copy in a trial, and ends the trial with its last copy.
func (p *pair) record(d direction, cost datatype.Cost) {
	trial, copies := (p.copies-1)/trialCopies, (p.copies-1)%trialCopies+1
	if least := &p.costs[trial][d]; copies > trialCopies/2 && (*least == 0 || cost < *least) {
		*least = cost
	}
	switch {
	case copies < trialCopies:
	case trial == 0:
		p.next |= nonTemporal
	case !p.bypassingPays():
		p.next &^= nonTemporal
	}
}

// bypassingPays compares the directions that both trials have timed. It asks for a margin, since
// rank 0 may have seen only the one that gains.
func (p *pair) bypassingPays() bool {
	var ordinary, bypassing datatype.Cost
	for d := range directions {
		if p.costs[0][d] != 0 && p.costs[1][d] != 0 {
			ordinary += p.costs[0][d]
			bypassing += p.costs[1][d]
		}
	}
	return bypassing+bypassing/4 < ordinary
}
