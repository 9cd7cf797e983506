package datatype

import (
	"cmp"
	"iter"
	"slices"
)

// A Layout is an ordered selection of bytes, at offsets from a base address: an
// MPI datatype without its element types. It is immutable.
//
// Layouts start from [Basic], and each of MPI's constructors is a method that
// makes a new layout of copies of its receiver.
type Layout struct {
	data    piece
	bounds  span
	resized bool // the bounds were set, and outrank those that follow from data
	align   int
}

// Size returns the number of packed bytes.
func (l *Layout) Size() int { return l.data.size }

// Bounds returns MPI's lower and upper bounds.
func (l *Layout) Bounds() (lb, ub int) { return l.bounds.lo, l.bounds.hi }

// Extent returns the distance between consecutive copies of l. It may be negative.
func (l *Layout) Extent() int { return l.bounds.hi - l.bounds.lo }

// TrueBounds returns the offset of the lowest selected byte, and one past the highest.
func (l *Layout) TrueBounds() (lb, ub int) {
	reach := l.data.reach()
	return reach.lo, reach.hi
}

// TrueExtent returns the distance between the true bounds.
func (l *Layout) TrueExtent() int {
	lb, ub := l.TrueBounds()
	return ub - lb
}

// Run reports whether the packed bytes lie in memory as they are, and at what offset.
func (l *Layout) Run() (offset int, ok bool) { return l.data.offset, l.data.shape == nil }

// Runs yields the offset and length of each longest contiguous run, in packed
// order, starting at the packed offset from.
func (l *Layout) Runs(from int) iter.Seq2[int, int] {
	return func(yield func(offset, length int) bool) {
		if from < 0 || from >= l.Size() {
			return
		}
		var run span
		more := l.data.walk(0, from, func(next span) bool {
			if next.lo == run.hi {
				run.hi = next.hi
				return true
			}
			done := run
			run = next
			return done.lo == done.hi || yield(done.lo, done.hi-done.lo)
		})
		if more {
			yield(run.lo, run.hi-run.lo)
		}
	}
}

// walk visits the runs of p after skip packed bytes, until visit returns false.
func (p piece) walk(origin, skip int, visit func(span) bool) bool {
	origin += p.offset
	if p.shape == nil {
		return visit(span{origin + skip, origin + p.size})
	}
	for i, skip := p.shape.seek(skip); i < p.shape.children(); i, skip = i+1, 0 {
		if !p.shape.child(i).walk(origin, skip, visit) {
			return false
		}
	}
	return true
}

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
		slot, astray := uint(offset-s.reach.lo)/uint(s.item.size), uint(offset-s.reach.lo)%uint(s.item.size) != 0
		if astray || taken[slot/64]>>(slot%64)&1 != 0 {
			return true, !astray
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
