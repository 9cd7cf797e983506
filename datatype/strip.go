package datatype

import "iter"

// A Strip is Count runs of Length bytes, which start Stride apart from Offset on.
type Strip struct{ Offset, Length, Count, Stride int }

// Size returns the bytes in the strip's runs.
func (s Strip) Size() int { return s.Length * s.Count }

// End returns the offset that follows the last run.
func (s Strip) End() int { return s.Offset + (s.Count-1)*s.Stride + s.Length }

// Strips is like [Layout.Runs], but yields a vector of runs in one step, and leaves
// runs that touch apart.
func (l *Layout) Strips(from int) iter.Seq[Strip] {
	return func(yield func(Strip) bool) {
		if from >= 0 && from < l.Size() {
			l.data.strips(0, from, yield)
		}
	}
}

func (p piece) strips(origin, skip int, yield func(Strip) bool) bool {
	origin += p.offset
	s := p.shape
	if s == nil {
		return yield(Strip{origin + skip, p.size - skip, 1, 0})
	}
	for i, skip := s.seek(skip); i < s.children(); i, skip = i+1, 0 {
		if skip == 0 && s.isVector() && s.item.shape == nil {
			return yield(Strip{origin + i*s.stride, s.item.size, s.count - i, s.stride})
		}
		if !s.child(i).strips(origin, skip, yield) {
			return false
		}
	}
	return true
}

// Runs yields the offset and length of each longest contiguous run, in packed
// order, starting at the packed offset from.
func (l *Layout) Runs(from int) iter.Seq2[int, int] {
	return func(yield func(offset, length int) bool) {
		var run span
		for s := range l.Strips(from) {
			for i := range s.Count {
				next := s.Offset + i*s.Stride
				if next != run.hi {
					if run.lo < run.hi && !yield(run.lo, run.hi-run.lo) {
						return
					}
					run.lo = next
				}
				run.hi = next + s.Length
			}
		}
		if run.lo < run.hi {
			yield(run.lo, run.hi-run.lo)
		}
	}
}
