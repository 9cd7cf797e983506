package mpi

import (
	"context"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A Group is an ordered set of processes. It is an immutable value, all its methods are
// local, and it needs no freeing. The zero Group is empty.
//
// A group does not keep another job connected. Once every communicator with that job has
// been closed, its processes match none in groups that are made later.
type Group struct {
	members av.Group
	session *Session // nil if it is empty
}

func (s *Session) group(members av.Group) Group {
	if members.Size() == 0 {
		return Group{}
	}
	return Group{members, s}
}

func (c *Comm) groupOf(span ch4.Span) Group {
	return c.session.group(construct.GroupOf(c.comm, span))
}

// Group returns this process's group, in rank order (MPI_Comm_group).
func (c *Comm) Group() Group {
	if c == nil {
		return Group{}
	}
	return c.groupOf(c.comm.Local())
}

// RemoteGroup returns the other group of an intercommunicator, or else an empty one
// (MPI_Comm_remote_group).
func (c *Comm) RemoteGroup() Group {
	if c == nil || !c.comm.IsInter() {
		return Group{}
	}
	return c.groupOf(c.comm.Remote())
}

// Size returns the number of processes (MPI_Group_size).
func (g Group) Size() int { return g.members.Size() }

// Rank returns this process's place in the group, or [Undefined] (MPI_Group_rank).
func (g Group) Rank() int {
	if g.session == nil {
		return Undefined
	}
	return construct.OwnRank(g.session.self.comm, &g.members)
}

func groupError(err error) error { return noComm.fail("group", err) }

func (g Group) part(members av.Group, err error) (Group, error) {
	if err != nil {
		return Group{}, groupError(err)
	}
	return g.session.group(members), nil
}

// Include returns the group of the given ranks, in that order (MPI_Group_incl).
func (g Group) Include(ranks ...int) (Group, error) {
	return g.part(construct.Include(&g.members, ranks))
}

// Exclude returns the group without the given ranks (MPI_Group_excl).
func (g Group) Exclude(ranks ...int) (Group, error) { return g.without(g.Include(ranks...)) }

// A Range is the ranks First, First+Stride and so on, as far as Last. Stride may be negative.
type Range struct{ First, Last, Stride int }

// IncludeRanges is [Group.Include] for the ranks of each range in turn (MPI_Group_range_incl).
func (g Group) IncludeRanges(ranges ...Range) (Group, error) {
	return g.part(construct.IncludeRanges(&g.members, mem.Cast[construct.Range](ranges)))
}

// ExcludeRanges is [Group.Exclude] for the ranks of the ranges (MPI_Group_range_excl).
func (g Group) ExcludeRanges(ranges ...Range) (Group, error) {
	return g.without(g.IncludeRanges(ranges...))
}

func (g Group) without(h Group, err error) (Group, error) {
	if err != nil {
		return Group{}, err
	}
	return g.Difference(h)
}

// Union returns g's processes, followed by the rest of h's (MPI_Group_union). Like the other
// calls on two groups, it fails only if they come from different sessions.
func (g Group) Union(h Group) (Group, error) { return g.combine(h, (*av.Group).Union) }

// Intersection returns g's processes that are in h (MPI_Group_intersection).
func (g Group) Intersection(h Group) (Group, error) {
	return g.combine(h, (*av.Group).Intersection)
}

// Difference returns g's processes that are not in h (MPI_Group_difference).
func (g Group) Difference(h Group) (Group, error) {
	return g.combine(h, (*av.Group).Difference)
}

func (g Group) combine(h Group, operation func(g, h *av.Group) av.Group) (Group, error) {
	s, err := g.sessionWith(h)
	if err != nil {
		return Group{}, groupError(err)
	}
	return s.group(operation(&g.members, &h.members)), nil
}

var errOtherSession = fault.Arg.Errorf("the groups come from different sessions")

func (g Group) sessionWith(h Group) (*Session, error) {
	switch {
	case g.session == nil:
		return h.session, nil
	case h.session != nil && h.session != g.session:
		return nil, errOtherSession
	}
	return g.session, nil
}

// Translate returns the ranks in h of the processes that have the given ranks in g
// (MPI_Group_translate_ranks). One that h lacks is [Undefined], and [ProcNull] stays so.
func (g Group) Translate(h Group, ranks ...int) ([]int, error) {
	if _, err := g.sessionWith(h); err != nil {
		return nil, groupError(err)
	}
	theirs := make([]int, len(ranks))
	for i, rank := range ranks {
		var err error
		if theirs[i], err = construct.Translate(&g.members, &h.members, rank, ProcNull, Undefined); err != nil {
			return nil, groupError(err)
		}
	}
	return theirs, nil
}

// A Likeness is the result of a comparison. A greater one is closer.
type Likeness int

// The likenesses.
const (
	Unequal   Likeness = iota // other processes, or another session
	Similar                   // the same processes in another order
	Congruent                 // two communicators with identical groups
	Identical                 // the same processes in the same order, or the same communicator
)

func (l Likeness) String() string {
	return [...]string{"unequal", "similar", "congruent", "identical"}[min(max(l, Unequal), Identical)]
}

// Compare returns how alike two groups are (MPI_Group_compare).
func (g Group) Compare(h Group) Likeness {
	if g.session != h.session {
		return Unequal
	}
	return Likeness(construct.CompareGroups(g.members, h.members))
}

// Compare returns how alike two communicators are (MPI_Comm_compare). It is local.
func (c *Comm) Compare(other *Comm) Likeness {
	if c == other {
		return Identical
	}
	if c == nil || other == nil {
		return Unequal
	}
	return Likeness(construct.Compare(c.comm, other.comm))
}

// ranksOf returns the ranks that g's processes have in c's group.
func (c *Comm) ranksOf(g Group) ([]int, error) {
	if g.session != nil && g.session != c.session {
		return nil, errOtherSession
	}
	return construct.AppendRanksIn([]int{}, c.comm, &g.members)
}

// Create returns a communicator of g, or nil on a rank outside it. It is collective over c
// (MPI_Comm_create). Ranks may pass different groups that have no process in common. On an
// intercommunicator each side passes a part of its own group, and the result joins the two.
func (c *Comm) Create(ctx context.Context, g Group) (*Comm, error) {
	return c.derive("create", func() (*ch4.Comm, error) {
		ranks, err := c.ranksOf(g)
		if err != nil {
			return nil, c.revokeFor("create", err)
		}
		return construct.Create(ctx, c.coll, ranks)
	})
}

// CreateGroup is [Comm.Subset] for the processes of g (MPI_Comm_create_group).
func (c *Comm) CreateGroup(ctx context.Context, g Group, tag Tag) (*Comm, error) {
	if c == nil {
		return nil, c.fail("subset", errNilComm)
	}
	ranks, err := c.ranksOf(g)
	if err != nil {
		return nil, c.fail("subset", c.revokeFor("subset", err))
	}
	return c.Subset(ctx, ranks, tag)
}
