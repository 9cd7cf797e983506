package construct

import (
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
	listed := make(map[int]bool, min(len(ranks), g.Size()))
	for _, rank := range ranks {
		if err := CheckRank(g, rank); err != nil {
			return av.Group{}, err
		}
		if listed[rank] {
			return av.Group{}, fault.Rank.Errorf("%d is listed twice", rank)
		}
		listed[rank] = true
	}
	return g.Select(ranks), nil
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
			return av.Group{}, fault.Arg.Errorf("steps of %d do not lead from %d to %d", r.Stride, r.First, r.Last)
		}
		// A list that is longer than the group has a fault that Include will find.
		for rank := r.First; (r.Stride > 0 && rank <= r.Last || r.Stride < 0 && rank >= r.Last) && len(ranks) <= g.Size(); rank += r.Stride {
			if ranks = append(ranks, rank); r.Stride > 0 && r.Stride > r.Last-rank { // the next could overflow
				break
			}
		}
	}
	return Include(g, ranks)
}

// Translate returns the rank in to of each of the given ranks of from, or absent for one
// that is not there. The rank null stands for no process, and stays as it is.
func Translate(from, to *av.Group, ranks []int, null, absent int) ([]int, error) {
	find, theirs := to.Finder(), make([]int, len(ranks))
	for i, rank := range ranks {
		if theirs[i] = null; rank == null {
			continue
		}
		if err := CheckRank(from, rank); err != nil {
			return nil, err
		}
		if theirs[i] = find(from.Handle(rank)); theirs[i] == av.Absent {
			theirs[i] = absent
		}
	}
	return theirs, nil
}
