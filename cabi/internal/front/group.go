package front

import (
	"cmp"
	"slices"

	"github.com/methane/methane/av"
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/core/construct"
)

type group struct {
	handle  abi.Handle
	members av.Group
	origin
}

// An origin says where a group's first ancestor came from.
type origin struct {
	parent  *construct.Parent
	session *mpiSession // nil in the world model
}

var groups handle.Table[group]

func init() { groups.Define(abi.GroupEmpty, &group{handle: abi.GroupEmpty}) }

func (c *call) group(h abi.Handle) *group { return lookup(c, &groups, h, abi.ErrGroup) }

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
	if g.members.Size() > 0 {
		if rank := construct.OwnRank(g.parent.Comm, &g.members); rank != av.Absent {
			return rank, nil
		}
	}
	return abi.Undefined, nil
}

func groupTranslateRanks(from *group, n int, given array, to *group, translated array) error {
	ranks, err := given.read(n)
	if err != nil {
		return err
	}
	if ranks, err = construct.Translate(&from.members, &to.members, ranks, abi.ProcNull, abi.Undefined); err != nil {
		return err
	}
	return translated.write(n, ranks)
}

func groupCompare(a, b *group) (int, error) {
	return likenesses[construct.CompareGroups(a.members, b.members)], nil
}

var likenesses = [...]int{
	construct.Unequal: abi.Unequal, construct.Similar: abi.Similar,
	construct.Congruent: abi.Congruent, construct.Identical: abi.Ident,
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

// A selection says whether a function keeps the ranks that are listed, or the others.
type selection bool

const including, excluding selection = true, false

func (s selection) of(g *group, listed av.Group, err error) (abi.Handle, error) {
	if err != nil {
		return 0, err
	}
	if s == excluding {
		return g.with(g.members.Difference(&listed))
	}
	return g.with(listed)
}

func groupOfRanks(s selection, g *group, n int, list array) (abi.Handle, error) {
	ranks, unreadable := list.read(n)
	listed, err := construct.Include(&g.members, ranks)
	return s.of(g, listed, cmp.Or(unreadable, err))
}

// groupOfRanges reads n triplets of first, last and stride.
func groupOfRanges(s selection, g *group, n int, list array) (abi.Handle, error) {
	triplets, unreadable := list.read(3 * n)
	var ranges []construct.Range
	for t := range slices.Chunk(triplets, 3) {
		ranges = append(ranges, construct.Range{First: t[0], Last: t[1], Stride: t[2]})
	}
	listed, err := construct.IncludeRanges(&g.members, ranges)
	return s.of(g, listed, cmp.Or(unreadable, err))
}
