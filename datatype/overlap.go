package datatype

import (
	"cmp"
	"slices"
)

// Overlaps reports whether l selects any byte twice, which makes it unfit to
// receive into. The cost follows the description, except that a layout whose
// parts interleave irregularly has all its runs sorted.
func (l *Layout) Overlaps() bool {
	if l.Size() > l.TrueExtent() {
		return true
	}
	if repeats, known := l.data.shape.repeatsSlot(); known {
		return repeats
	}
	if l.data.plainlyDisjoint() {
		return false
	}
	var runs []span
	for offset, length := range l.Runs(0) {
		runs = append(runs, span{offset, offset + length})
	}
	return !disjoint(runs)
}

// repeatsSlot settles the commonest irregular case without a sort: a table of runs that pick
// elements of an array, which is not so sparse that a bit for each would be wasteful.
func (s *shape) repeatsSlot() (repeats, known bool) {
	if s == nil || s.offsets == nil || s.item.shape != nil {
		return false, false
	}
	words := (s.reach.hi-s.reach.lo)/s.item.size/64 + 1
	if words > 4*s.count {
		return false, false
	}
	taken := make([]uint64, words)
	for _, offset := range s.offsets {
		distance, size := uint(offset-s.reach.lo), uint(s.item.size)
		slot, misaligned := distance/size, distance%size != 0
		if misaligned || taken[slot/64]>>(slot%64)&1 != 0 {
			return true, !misaligned
		}
		taken[slot/64] |= 1 << (slot % 64)
	}
	return false, true
}

// plainlyDisjoint reports whether reaches alone show that p has no overlap.
func (p piece) plainlyDisjoint() bool {
	s := p.shape
	if s == nil {
		return true
	}
	if s.isVector() {
		return p.gridDisjoint()
	}
	reaches := make([]span, s.children())
	for i := range reaches {
		child := s.child(i)
		if (i == 0 || s.parts != nil) && !child.plainlyDisjoint() {
			return false
		}
		reaches[i] = child.reach()
	}
	return disjoint(reaches)
}

// gridDisjoint is plainlyDisjoint for nested vectors. The order of nesting does
// not change which bytes they select, so taking the shortest stride first also
// settles those that interleave, such as a transposed matrix.
func (p piece) gridDisjoint() bool {
	type axis struct{ count, stride int }
	var axes []axis
	for ; p.shape.isVector(); p = p.shape.item {
		axes = append(axes, axis{p.shape.count, max(p.shape.stride, -p.shape.stride)})
	}
	slices.SortFunc(axes, func(a, b axis) int { return cmp.Compare(a.stride, b.stride) })
	width := p.reach().hi - p.reach().lo
	for _, a := range axes {
		if a.stride < width {
			return false
		}
		width += (a.count - 1) * a.stride
	}
	return p.plainlyDisjoint()
}

// disjoint sorts spans and reports whether no two meet.
func disjoint(spans []span) bool {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.lo, b.lo) })
	for i := 1; i < len(spans); i++ {
		if spans[i].lo < spans[i-1].hi {
			return false
		}
	}
	return true
}
