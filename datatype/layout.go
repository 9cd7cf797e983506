package datatype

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
