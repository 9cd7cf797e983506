package av

import (
	"cmp"
	"slices"
	"sync"
)

// Absent is the rank of a process in a group that lacks it.
const Absent = -1

// A rankIndex holds a listed group's ranks in the order of their handles, from the first search on.
type rankIndex struct {
	once  sync.Once
	ranks []int32
}

func (h Handle) compare(other Handle) int {
	return cmp.Or(cmp.Compare(h.slot, other.slot), cmp.Compare(h.generation, other.generation),
		cmp.Compare(h.index, other.index))
}

// Rank returns a process's rank in g, or [Absent]. It is safe from any goroutine.
func (g *Group) Rank(h Handle) int {
	if g.handles != nil {
		return g.index.search(g.handles, h)
	}
	stride := cmp.Or(int(g.stride), 1) // a group of one has none
	distance := int(h.index - g.first.index)
	rank := distance / stride
	if h.tableID == g.first.tableID && distance%stride == 0 && uint(rank) < uint(g.size) {
		return rank
	}
	return Absent
}

func (x *rankIndex) search(handles []Handle, h Handle) int {
	x.once.Do(func() {
		x.ranks = make([]int32, len(handles))
		for rank := range x.ranks {
			x.ranks[rank] = int32(rank)
		}
		slices.SortFunc(x.ranks, func(a, b int32) int { return handles[a].compare(handles[b]) })
	})
	at, found := slices.BinarySearchFunc(x.ranks, h, func(rank int32, h Handle) int { return handles[rank].compare(h) })
	if !found {
		return Absent
	}
	return int(x.ranks[at])
}

// Intersection returns g's processes that are in h, in g's order.
func (g *Group) Intersection(h *Group) Group { return g.filter(h, true) }

// Difference returns g's processes that are not in h, in g's order.
func (g *Group) Difference(h *Group) Group { return g.filter(h, false) }

func (g *Group) filter(h *Group, shared bool) Group {
	var ranks []int
	for rank := range g.size {
		if (h.Rank(g.Handle(rank)) != Absent) == shared {
			ranks = append(ranks, rank)
		}
	}
	return g.Select(ranks)
}

// Union returns g's processes, followed by the rest of h's.
func (g *Group) Union(h *Group) Group {
	rest := h.Difference(g)
	return NewGroup(g.size+rest.size, func(rank int) Handle {
		if rank < g.size {
			return g.Handle(rank)
		}
		return rest.Handle(rank - g.size)
	})
}

// Compare reports whether g and h have the same processes, and whether in the same order.
func (g *Group) Compare(h *Group) (sameMembers, sameOrder bool) {
	if g.size != h.size {
		return false, false
	}
	sameOrder = true
	for rank := range g.size {
		if process := g.Handle(rank); process != h.Handle(rank) {
			if h.Rank(process) == Absent {
				return false, false
			}
			sameOrder = false
		}
	}
	return true, sameOrder
}
