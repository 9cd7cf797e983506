package view

import (
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// A Selection is the bytes of the file that one access touches.
type Selection struct {
	Size    int
	Runs    int  // roughly
	Ordered bool // each byte lies beyond the one before

	origin int
	layout *datatype.Layout // nil if the bytes are one run from origin
	skip   int              // the layout's packed bytes before the first that is selected
}

// Select returns size bytes of the view, from one of its bytes on. With an error, the selection is empty.
func (v *View) Select(at, size int) (none Selection, err error) {
	s := Selection{Size: size, Runs: min(size, 1), Ordered: v.ordered, origin: v.start + at}
	switch {
	case at < 0 || at > MaxOffset-size:
		return none, errOffset
	case size == 0:
		return s, nil
	case v.isEmpty():
		return none, fault.Type.Errorf("the view selects nothing")
	case v.tile == nil && v.start > MaxOffset-size-at:
		return none, errOffset
	case v.tile == nil:
		return s, nil
	}
	each := v.tile.Size()
	s.skip = at % each
	s.Runs = 1 + size/max(each/v.runs, 1)
	passed, err := product(at/each, v.tile.Extent())
	if err == nil {
		s.layout, err = v.tile.Contiguous((s.skip+size-1)/each + 1)
	}
	if err != nil {
		return none, err
	}
	_, ub := s.layout.TrueBounds()
	if ub > MaxOffset-v.start || passed > MaxOffset-v.start-max(ub, 0) {
		return none, errOffset
	}
	s.origin = v.start + passed
	return s, nil
}

// IsRun reports whether the selected bytes are known to be contiguous.
func (s *Selection) IsRun() bool { return s.layout == nil }

// Offset returns where in the file one of the selected bytes is.
func (s *Selection) Offset(at int) int {
	if s.layout != nil {
		for strip := range s.layout.Strips(s.skip + at) {
			return s.origin + strip.Offset
		}
	}
	return s.origin + at
}

// Bounds returns a span of the file that holds a selection that is not empty.
func (s *Selection) Bounds() (start, end int) {
	if s.Ordered || s.layout == nil {
		return s.Offset(0), s.Offset(s.Size-1) + 1
	}
	lb, ub := s.layout.TrueBounds()
	return s.origin + lb, s.origin + ub
}

// A Strip here counts from the start of the file.
type Strip = datatype.Strip

// Cut returns the strips of the selected bytes from one of them on, and reuses the given slice. It
// takes a block's worth at most and, if they are ordered, none beyond the block that starts at the
// offset block of the file.
func (s *Selection) Cut(strips []Strip, from, block int) (_ []Strip, size int) {
	strips, room := strips[:0], min(s.Size-from, tune.FileBlockBytes)
	limit := min(block, MaxOffset-tune.FileBlockBytes) + tune.FileBlockBytes
	take := func(next Strip) (more bool) {
		n := min(next.Size(), room-size)
		if s.Ordered && next.End() > limit {
			reach, whole := max(limit-next.Offset, 0), 0
			if next.Count > 1 {
				whole = reach / next.Stride
			}
			n = min(n, whole*next.Length+min(reach-whole*next.Stride, next.Length))
		}
		// What is taken is some whole runs, and the start of another.
		whole := next
		whole.Count = n / next.Length
		rest := Strip{Offset: next.Offset + whole.Count*next.Stride, Length: n % next.Length, Count: 1}
		strips = appendStrip(appendStrip(strips, whole), rest)
		size += n
		return n == next.Size() && size < room
	}
	switch {
	case room == 0:
	case s.layout == nil:
		take(Strip{Offset: s.origin + from, Length: room, Count: 1})
	default:
		for next := range s.layout.Strips(s.skip + from) {
			next.Offset += s.origin
			if !take(next) {
				break
			}
		}
	}
	return strips, size
}

// appendStrip drops an empty strip, and joins two runs that touch.
func appendStrip(strips []Strip, next Strip) []Strip {
	if next.Size() == 0 {
		return strips
	}
	last := len(strips) - 1
	if last >= 0 && next.Count == 1 && strips[last].Count == 1 && strips[last].End() == next.Offset {
		strips[last].Length += next.Length
		return strips
	}
	return append(strips, next)
}

// A Direction is that of a [Copy].
type Direction bool

// The directions.
const (
	Gather  Direction = false // from the block, as for a read
	Scatter Direction = true  // to the block, as for a write
)

// Copy moves data between packed bytes and the places that the strips give them in a block, which
// holds the file from start on. It stops at the block's end, and returns how many it has moved.
func Copy(dir Direction, block []byte, start int, strips []Strip, packed []byte) (moved int) {
	for _, s := range strips {
		s.Offset -= start
		if s.Count >= tune.FileVectorPieces && s.End() <= len(block) {
			layout, _ := datatype.Basic(s.Length, 1).Hvector(s.Count, 1, s.Stride) // which fits the block
			if dir == Scatter {
				layout.Unpack(mem.Base(block[s.Offset:]), 0, packed[moved:])
			} else {
				layout.Pack(packed[moved:], mem.Base(block[s.Offset:]), 0)
			}
			moved += s.Size()
			continue
		}
		for i := range s.Count {
			at := min(s.Offset+i*s.Stride, len(block))
			run := block[at:min(at+s.Length, len(block))]
			if dir == Scatter {
				copy(run, packed[moved:])
			} else {
				copy(packed[moved:], run)
			}
			moved += len(run)
			if len(run) < s.Length {
				return moved
			}
		}
	}
	return moved
}
