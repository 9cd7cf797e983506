package front

import (
	"slices"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/cmd/libmpi_abi/internal/abi"
	"github.com/methane/methane/cmd/libmpi_abi/internal/handle"
)

type group struct {
	handle  abi.Handle
	members av.Group
	origin
}

// An origin says where a group's first ancestor came from.
type origin struct {
	comm    *ch4.Comm
	session *mpiSession // nil in the world model
}

var groups handle.Table[group]

func init() { groups.Define(abi.GroupEmpty, &group{handle: abi.GroupEmpty}) }

func (c *call) group(h abi.Handle) *group { return lookup(c, &groups, h, abi.ErrGroup) }

func membersOf(c *ch4.Comm, span ch4.Span) av.Group {
	return av.NewGroup(span.Size, func(i int) av.Handle { return c.Members().Handle(span.Start + i) })
}

// ranksIn returns the rank that each of g's members has in other, or MPI_UNDEFINED.
func ranksIn(g, other *av.Group) []int {
	ranks, find := make([]int, g.Size()), other.Finder()
	for i := range ranks {
		if ranks[i] = find(g.Handle(i)); ranks[i] == av.Absent {
			ranks[i] = abi.Undefined
		}
	}
	return ranks
}

// with returns a new group of the same origin as g.
func (g *group) with(members av.Group) (_ abi.Handle, err error) {
	if members.Size() == 0 {
		return abi.GroupEmpty, nil
	}
	made := &group{members: members, origin: g.origin}
	made.handle, err = groups.Add(made)
	return made.handle, err
}

func groupFree(g *group) error {
	if g.handle != abi.GroupEmpty {
		groups.Remove(g.handle)
	}
	return nil
}

func groupSize(g *group) (int, error) { return g.members.Size(), nil }

func groupRank(g *group) (int, error) {
	for i := range g.members.Size() {
		if g.members.Handle(i) == g.comm.Members().Handle(g.comm.Me()) {
			return i, nil
		}
	}
	return abi.Undefined, nil
}

func (g *group) checkRank(rank int) error {
	if uint(rank) >= uint(g.members.Size()) {
		return abi.ErrRank.Errorf("%d is not in a group of %d", rank, g.members.Size())
	}
	return nil
}

func groupTranslateRanks(from *group, n int, given array, to *group, translated array) error {
	ranks, err := given.read(n)
	if err != nil {
		return err
	}
	places := ranksIn(&from.members, &to.members)
	for i, rank := range ranks {
		if rank == abi.ProcNull {
			continue
		}
		if err := from.checkRank(rank); err != nil {
			return err
		}
		ranks[i] = places[rank]
	}
	return translated.write(n, ranks)
}

func groupCompare(a, b *group) (int, error) { return compareMembers(a.members, b.members), nil }

func compareMembers(a, b av.Group) int {
	switch sameMembers, sameOrder := a.Compare(&b); {
	case !sameMembers:
		return abi.Unequal
	case sameOrder:
		return abi.Ident
	}
	return abi.Similar
}

func groupIntersection(a, b *group) (abi.Handle, error) {
	return a.with(a.members.Intersection(&b.members))
}
func groupDifference(a, b *group) (abi.Handle, error) {
	return a.with(a.members.Difference(&b.members))
}

func groupUnion(a, b *group) (abi.Handle, error) {
	if a.members.Size() == 0 {
		return b.with(b.members)
	}
	return a.with(a.members.Union(&b.members))
}

func groupIncl(g *group, n int, ranks array) (abi.Handle, error) {
	return g.choose(true)(ranks.read(n))
}
func groupExcl(g *group, n int, ranks array) (abi.Handle, error) {
	return g.choose(false)(ranks.read(n))
}

func groupRangeIncl(g *group, n int, ranges array) (abi.Handle, error) {
	return g.choose(true)(g.expand(ranges, n))
}

func groupRangeExcl(g *group, n int, ranges array) (abi.Handle, error) {
	return g.choose(false)(g.expand(ranges, n))
}

// choose returns a function that makes the group of a list of ranks, or of all the others.
func (g *group) choose(include bool) func([]int, error) (abi.Handle, error) {
	return func(ranks []int, err error) (abi.Handle, error) {
		if err != nil {
			return 0, err
		}
		listed := make([]bool, g.members.Size())
		for _, rank := range ranks {
			if err := g.checkRank(rank); err != nil {
				return 0, err
			}
			if listed[rank] {
				return 0, abi.ErrRank.Errorf("%d is listed twice", rank)
			}
			listed[rank] = true
		}
		if !include {
			ranks = nil
			for rank, excluded := range listed {
				if !excluded {
					ranks = append(ranks, rank)
				}
			}
		}
		return g.with(g.members.Select(ranks))
	}
}

// expand returns the ranks in n triplets of first, last and stride.
func (g *group) expand(ranges array, n int) (ranks []int, _ error) {
	triplets, err := ranges.read(3 * n)
	if err != nil {
		return nil, err
	}
	for t := range slices.Chunk(triplets, 3) {
		first, last, stride := t[0], t[1], t[2]
		if stride == 0 || (last-first)*stride < 0 {
			return nil, abi.ErrArg.Errorf("a stride of %d does not lead from %d to %d", stride, first, last)
		}
		// A list that is longer than the group has a fault that choose will find.
		for i := 0; i <= (last-first)/stride && len(ranks) <= g.members.Size(); i++ {
			ranks = append(ranks, first+i*stride)
		}
	}
	return ranks, nil
}
