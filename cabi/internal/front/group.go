package front

import (
	"cmp"
	"slices"

	"github.com/methane/methane/av"
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/internal/fault"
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

var groups = handle.Table[group]{Observer: publisher(&published.Tables.Groups, (*group).describe)}

// describe returns what C answers to queries about g.
func (g *group) describe() published.Group {
	return published.Group{Rank: g.ownRank(), Size: g.members.Size()}
}

func init() { groups.Define(abi.GroupEmpty, &group{handle: abi.GroupEmpty}) }

func (c *call) group(h abi.Handle) *group { return lookup(c, &groups, h, abi.ErrGroup) }

func (o origin) newGroup(members av.Group) (abi.Handle, error) {
	if members.Size() == 0 {
		return abi.GroupEmpty, nil
	}
	made := &group{members: members, origin: o}
	return groups.Add(made, &made.handle)
}

func groupFree(g *group) error {
	if g.handle != abi.GroupEmpty {
		groups.Remove(g.handle)
	}
	return nil
}

func (g *group) ownRank() int {
	if g.members.Size() > 0 {
		if rank := construct.OwnRank(g.parent.Comm, &g.members); rank != av.Absent {
			return rank
		}
	}
	return abi.Undefined
}

var likenesses = [...]int{
	construct.Unequal: abi.Unequal, construct.Similar: abi.Similar,
	construct.Congruent: abi.Congruent, construct.Identical: abi.Ident,
}

func groupUnion(a, b *group) (abi.Handle, error) {
	if a.members.Size() == 0 {
		return b.newGroup(b.members)
	}
	return a.newGroup(a.members.Union(&b.members))
}

// including returns the group of the listed members, unless listing them has failed.
func (g *group) including(listed av.Group, err error) (abi.Handle, error) {
	if err != nil {
		return 0, err
	}
	return g.newGroup(listed)
}

func (g *group) excluding(listed av.Group, err error) (abi.Handle, error) {
	return g.including(g.members.Difference(&listed), err)
}

// rangeList reads n triplets of first, last and stride.
func (c *call) rangeList(i, n int) (ranges []construct.Range) {
	for t := range slices.Chunk(c.intList(i, narrow, 3*n), 3) {
		ranges = append(ranges, construct.Range{First: t[0], Last: t[1], Stride: t[2]})
	}
	return ranges
}

func groupTranslateRanks(from *group, n int, ranks array, to *group, translated array) error {
	if err := cmp.Or(checkArray(ranks.at, n), checkArray(translated.at, n)); err != nil {
		return err
	}
	for i := range n {
		rank, err := construct.Translate(&from.members, &to.members, ranks.get(i), abi.ProcNull, abi.Undefined)
		if err != nil {
			return err
		}
		translated.set(i, rank)
	}
	return nil
}

// ranksIn returns the rank of each of g's members in c's own group.
func (g *group) ranksIn(c *ch4.Comm) ([]int, error) { return g.appendRanksIn([]int{}, c) }

func (g *group) appendRanksIn(ranks []int, c *ch4.Comm) ([]int, error) {
	ranks, err := construct.AppendRanksIn(ranks, c, &g.members)
	return ranks, recast(err, fault.Arg, abi.ErrGroup)
}
