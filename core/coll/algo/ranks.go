package algo

import (
	"math/bits"

	"github.com/methane/methane/ch4"
)

// Ranks that stand for none in particular.
const (
	All  = -1 // the root of an allreduce or an allgather
	None = -2 // this process, among ranks that do not include it
)

// Ranks numbers from 0 the members of a communicator among which an algorithm runs.
type Ranks struct {
	Size, Me int
	Start    int   // the first member of their group
	Members  []int // their ranks in that group, unless they are the whole of it
}

// Member returns the member index of a rank.
func (r *Ranks) Member(rank int) int {
	if r.Members != nil {
		rank = r.Members[rank]
	}
	return r.Start + rank
}

// Wrap returns the rank at a position on the ring, which is less than one lap away.
func (r *Ranks) Wrap(position int) int {
	switch {
	case position < 0:
		return position + r.Size
	case position >= r.Size:
		return position - r.Size
	}
	return position
}

// OnRing returns the member that is so many places after this one on the ring.
func (r *Ranks) OnRing(distance int) int { return r.Member(r.Wrap(r.Me + distance)) }

// OnChain returns the member that is so many ranks on, or ProcNull past either end.
func (r *Ranks) OnChain(distance int) int {
	if uint(r.Me+distance) >= uint(r.Size) {
		return ch4.ProcNull
	}
	return r.Member(r.Me + distance)
}

// Binomial places this rank in the binomial tree under root. Counted from the root, it is
// at position, and has the next reach-1 ranks below it, as far as they exist. Its parent
// is reach before it, and its children are reach/2, reach/4 and so on after it.
func (r *Ranks) Binomial(root int) (position, reach int) {
	if position = r.Wrap(r.Me - root); position == 0 {
		return 0, 1 << bits.Len(uint(r.Size-1))
	}
	return position, position & -position
}
