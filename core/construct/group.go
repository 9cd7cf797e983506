package construct

import (
	"math"
	"slices"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
)

// GroupOf returns the processes in a span of c's members.
func GroupOf(c *ch4.Comm, span ch4.Span) av.Group {
	all := c.Members()
	if span.Size == all.Size() {
		return *all
	}
	return av.NewGroup(span.Size, func(rank int) av.Handle { return all.Handle(span.Start + rank) })
}

// CheckRank returns an error unless g has the rank.
func CheckRank(g *av.Group, rank int) error {
	if uint(rank) >= uint(g.Size()) {
		return fault.Rank.Errorf("%d is not in a group of %d", rank, g.Size())
	}
	return nil
}

// Include returns the given ranks of g, in that order. They must be distinct.
func Include(g *av.Group, ranks []int) (av.Group, error) {
	if err := checkDistinct(g, ranks); err != nil {
		return av.Group{}, err
	}
	return g.Select(ranks), nil
}

func checkDistinct(g *av.Group, ranks []int) error {
	listed := make(map[int]bool, min(len(ranks), g.Size()))
	for _, rank := range ranks {
		if err := CheckRank(g, rank); err != nil {
			return err
		}
		if listed[rank] {
			return fault.Rank.Errorf("%d is listed twice", rank)
		}
		listed[rank] = true
	}
	return nil
}

// AppendRanksIn appends the rank that each of g's processes has in c's own group.
func AppendRanksIn(ranks []int, c *ch4.Comm, g *av.Group) ([]int, error) {
	within := GroupOf(c, c.Local())
	ranks = slices.Grow(ranks, g.Size())
	for i := range g.Size() {
		rank := within.Rank(g.Handle(i))
		if rank == av.Absent {
			return nil, fault.Arg.Errorf("rank %d of the group is not in the communicator", i)
		}
		ranks = append(ranks, rank)
	}
	return ranks, nil
}

// OwnRank returns this process's rank in g, or [av.Absent]. Any communicator c identifies it.
func OwnRank(c *ch4.Comm, g *av.Group) int { return g.Rank(c.Members().Handle(c.Me())) }

// A Likeness is the result of a comparison, in the words of MPI_Comm_compare. A greater one is closer.
type Likeness int

// The likenesses.
const (
	Unequal Likeness = iota
	Similar
	Congruent
	Identical
)

// CompareGroups returns how alike two groups of one device are.
func CompareGroups(g, h av.Group) Likeness {
	switch sameMembers, sameOrder := g.Compare(&h); {
	case !sameMembers:
		return Unequal
	case !sameOrder:
		return Similar
	}
	return Identical
}

// Compare returns how alike two communicators are.
func Compare(a, b *ch4.Comm) Likeness {
	switch {
	case a == b:
		return Identical
	case a.Device() != b.Device():
		return Unequal
	}
	local := CompareGroups(GroupOf(a, a.Local()), GroupOf(b, b.Local()))
	return min(Congruent, local, CompareGroups(GroupOf(a, a.Remote()), GroupOf(b, b.Remote())))
}

// A Range is the ranks First, First+Stride and so on, as far as Last.
type Range struct{ First, Last, Stride int }

// IncludeRanges is [Include] for the ranks of each range in turn.
func IncludeRanges(g *av.Group, ranges []Range) (av.Group, error) {
	var ranks []int
	for _, r := range ranges {
		if err := CheckRank(g, r.First); err != nil {
			return av.Group{}, err
		}
		if r.Stride == 0 || r.First != r.Last && (r.First < r.Last) != (r.Stride > 0) {
			return av.Group{}, fault.Arg.Errorf("steps of %d do not lead from %d to %d",
				r.Stride, r.First, r.Last)
		}
		distance := max(r.Last, r.First-math.MaxInt) - r.First // which cannot overflow
		// A list that is longer than the group has a fault that Include will find.
		for i := 0; i <= distance/r.Stride && len(ranks) <= g.Size(); i++ {
			ranks = append(ranks, r.First+i*r.Stride)
		}
	}
	return Include(g, ranks)
}

// Translate returns the rank in to of a rank of from, or absent if it is not there. The rank null
// stands for no process, and stays as it is.
func Translate(from, to *av.Group, rank, null, absent int) (int, error) {
	if rank == null {
		return null, nil
	}
	if err := CheckRank(from, rank); err != nil {
		return 0, err
	}
	if theirs := to.Rank(from.Handle(rank)); theirs != av.Absent {
		return theirs, nil
	}
	return absent, nil
}
