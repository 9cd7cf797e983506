package datatype

import "slices"

// A piece is a sequence of bytes in normal form: a tree no larger than the
// description that it came from, with no empty branch, and in which whatever is
// contiguous is a single run.
//
// Offsets within a piece count from its first packed byte. Walking the tree thus
// never forms a pointer outside the selected memory, which Go forbids.
type piece struct {
	offset int    // of the first packed byte, from the first of the enclosing piece
	size   int    // packed bytes
	shape  *shape // nil for one run
}

// A shape is the inside of a piece that is not one run. It is a vector (count
// items, stride apart), a table (an item at each of offsets) or a list (of
// parts that differ).
type shape struct {
	item    piece // vector and table; its offset is 0
	count   int   // vector and table
	stride  int
	offsets []int

	parts []piece
	ends  []int // where each part ends in the packed bytes

	reach span
}

// A span is the offsets from lo up to hi.
type span struct{ lo, hi int }

func (s span) union(t span) span { return span{min(s.lo, t.lo), max(s.hi, t.hi)} }

func (s *shape) isVector() bool { return s != nil && s.offsets == nil && s.parts == nil }

// itemOffset returns where item i of a vector or table starts.
func (s *shape) itemOffset(i int) int {
	if s.offsets != nil {
		return s.offsets[i]
	}
	return i * s.stride
}

// children returns the number of items or parts.
func (s *shape) children() int { return s.count + len(s.parts) }

// child returns item or part i.
func (s *shape) child(i int) piece {
	if s.parts != nil {
		return s.parts[i]
	}
	return s.item.at(s.itemOffset(i))
}

// seek returns the child that holds a packed offset, and the offset within it.
func (s *shape) seek(packed int) (i, within int) {
	switch {
	case packed == 0:
		return 0, 0
	case s.parts == nil:
		return packed / s.item.size, packed % s.item.size
	}
	i, _ = slices.BinarySearch(s.ends, packed+1)
	return i, packed - (s.ends[i] - s.parts[i].size)
}

func (p piece) at(offset int) piece {
	p.offset = offset
	return p
}

// reach returns the least span that holds all of p.
func (p piece) reach() span {
	if p.shape == nil {
		return span{p.offset, p.offset + p.size}
	}
	return span{p.offset + p.shape.reach.lo, p.offset + p.shape.reach.hi}
}

// congruent reports whether p and q are known to differ only in their offset.
func (p piece) congruent(q piece) bool {
	s, t := p.shape, q.shape
	return p.size == q.size && (s == t ||
		s.isVector() && t.isVector() && s.stride == t.stride && s.item.congruent(t.item))
}

// repeat returns count copies of p, stride apart. Here and in join, the caller
// has checked that the result's size and reach do not overflow.
func repeat(p piece, count, stride int) piece {
	size := count * p.size
	switch s := p.shape; {
	case size == 0:
		return piece{}
	case count == 1:
		return p
	case s == nil && stride == p.size:
		return piece{p.offset, size, nil}
	case s.isVector() && stride%s.count == 0 && stride/s.count == s.stride:
		return repeat(s.item.at(p.offset), count*s.count, s.stride)
	}
	item := p.at(0)
	reach := item.reach().union(p.at((count - 1) * stride).reach())
	return piece{p.offset, size, &shape{item: item, count: count, stride: stride, reach: reach}}
}

// minFusion is the factor by which fusing neighbours must shorten a table to
// be worth making it a list, which is slower for each part.
const minFusion = 8

// join returns parts, none of them empty, one after another.
func join(parts []piece) piece {
	if len(parts) == 0 {
		return piece{}
	}
	count := fusedCount(parts)
	asTheyAre := count*minFusion > len(parts) && allCongruent(parts)
	if asTheyAre && (count == len(parts) || len(parts)%count != 0) { // fusing cannot make a better table
		return table(parts)
	}
	fused := fuse(parts, count)
	switch {
	case allCongruent(fused):
		return table(fused)
	case asTheyAre:
		return table(parts)
	default:
		return list(fused)
	}
}

func (p piece) leadsInto(q piece) bool {
	return p.shape == nil && q.shape == nil && p.offset+p.size == q.offset
}

// fusedCount returns how many parts fuse would leave.
func fusedCount(parts []piece) int {
	count := 1
	for i, p := range parts[1:] {
		if !parts[i].leadsInto(p) {
			count++
		}
	}
	return count
}

// fuse returns a copy of parts in which runs that follow on are one.
func fuse(parts []piece, count int) []piece {
	fused := append(make([]piece, 0, count), parts[0])
	for _, p := range parts[1:] {
		if last := &fused[len(fused)-1]; last.leadsInto(p) {
			last.size += p.size
		} else {
			fused = append(fused, p)
		}
	}
	return fused
}

func allCongruent(parts []piece) bool {
	return !slices.ContainsFunc(parts, func(p piece) bool { return !p.congruent(parts[0]) })
}

// table joins congruent parts, as a vector if they are evenly spaced.
func table(parts []piece) piece {
	first := parts[0]
	if len(parts) == 1 {
		return first
	}
	s := &shape{item: first.at(0), count: len(parts), offsets: make([]int, len(parts))}
	stride, even := parts[1].offset-first.offset, true
	for i, p := range parts {
		s.offsets[i] = p.offset - first.offset
		s.reach = s.reach.union(s.child(i).reach())
		even = even && (i == 0 || p.offset-parts[i-1].offset == stride)
	}
	if even {
		return repeat(first, len(parts), stride)
	}
	return piece{first.offset, len(parts) * first.size, s}
}

// list joins any parts, and keeps the slice.
func list(parts []piece) piece {
	s := &shape{parts: parts, ends: make([]int, len(parts))}
	whole := piece{offset: parts[0].offset, shape: s}
	for i := range parts {
		parts[i].offset -= whole.offset
		whole.size += parts[i].size
		s.ends[i] = whole.size
		s.reach = s.reach.union(parts[i].reach())
	}
	return whole
}
