package front

import (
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
	construct.Unequal: abi.Unequal, construct.Similar: abi.Similar, construct.Congruent: abi.Congruent, construct.Identical: abi.Ident,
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

func groupIncl(g *group, n int, ranks array) (abi.Handle, error) { return g.only(g.listed(n, ranks)) }
func groupExcl(g *group, n int, ranks array) (abi.Handle, error) {
	return g.without(g.listed(n, ranks))
}

func groupRangeIncl(g *group, n int, ranges array) (abi.Handle, error) {
	return g.only(g.inRanges(n, ranges))
}

func groupRangeExcl(g *group, n int, ranges array) (abi.Handle, error) {
	return g.without(g.inRanges(n, ranges))
}

func (g *group) only(chosen av.Group, err error) (abi.Handle, error) {
	if err != nil {
		return 0, err
	}
	return g.with(chosen)
}

func (g *group) without(chosen av.Group, err error) (abi.Handle, error) {
	return g.only(g.members.Difference(&chosen), err)
}

func (g *group) listed(n int, list array) (av.Group, error) {
	ranks, err := list.read(n)
	if err != nil {
		return av.Group{}, err
	}
	return construct.Include(&g.members, ranks)
}

// inRanges returns the members in n triplets of first, last and stride.
func (g *group) inRanges(n int, list array) (av.Group, error) {
	triplets, err := list.read(3 * n)
	if err != nil {
		return av.Group{}, err
	}
	var ranges []construct.Range
	for t := range slices.Chunk(triplets, 3) {
		ranges = append(ranges, construct.Range{First: t[0], Last: t[1], Stride: t[2]})
	}
	return construct.IncludeRanges(&g.members, ranges)
}
