package av

import "cmp"

// Absent is the rank of a process in a group that lacks it.
const Absent = -1

// Finder returns a function that gives a process's rank in g, or [Absent], in constant time.
func (g *Group) Finder() func(Handle) int {
	if g.handles == nil {
		size, first := g.size, g.first
		stride := cmp.Or(int(g.stride), 1) // a group of one has none
		return func(h Handle) int {
			distance := int(h.index - first.index)
			rank := distance / stride
			if h.tableID == first.tableID && distance%stride == 0 && uint(rank) < uint(size) {
				return rank
			}
			return Absent
		}
	}
	ranks := make(map[Handle]int, g.size)
	for rank, h := range g.handles {
		ranks[h] = rank
	}
	return func(h Handle) int {
		if rank, ok := ranks[h]; ok {
			return rank
		}
		return Absent
	}
}

// Intersection returns g's processes that are in h, in g's order.
func (g *Group) Intersection(h *Group) Group { return g.filter(h, true) }

// Difference returns g's processes that are not in h, in g's order.
func (g *Group) Difference(h *Group) Group { return g.filter(h, false) }

func (g *Group) filter(h *Group, shared bool) Group {
	find := h.Finder()
	var ranks []int
	for rank := range g.size {
		if (find(g.Handle(rank)) != Absent) == shared {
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
	for rank := range g.size {
		if g.Handle(rank) != h.Handle(rank) {
			return g.Difference(h).size == 0, false
		}
	}
	return true, true
}
