package datatype

import (
	"math"
	"slices"

	"github.com/methane/methane/internal/fault"
)

// Basic returns the layout of one element of a size and alignment, in bytes.
func Basic(size, align int) *Layout {
	return &Layout{data: piece{size: size}, bounds: span{0, size}, align: align}
}

// Contiguous returns count copies of l, an extent apart. It is MPI_Type_contiguous.
func (l *Layout) Contiguous(count int) (*Layout, error) {
	var b builder
	return b.finish(b.block(*l, count))
}

// Vector returns count blocks of block copies of l, which start stride extents
// apart. It is MPI_Type_vector.
func (l *Layout) Vector(count, block, stride int) (*Layout, error) {
	var b builder
	if count <= 1 {
		stride = 0 // unused, so it must not overflow
	}
	return b.finish(b.repeat(b.block(*l, block), count, b.mul(stride, l.Extent())))
}

// Hvector is Vector with the stride in bytes. It is MPI_Type_create_hvector.
func (l *Layout) Hvector(count, block, stride int) (*Layout, error) {
	var b builder
	return b.finish(b.repeat(b.block(*l, block), count, stride))
}

// Indexed returns a block of blocks[i] copies of l at each offsets[i], which
// counts extents. It is MPI_Type_indexed.
func (l *Layout) Indexed(blocks, offsets []int) (*Layout, error) {
	return l.indexed(blocks, offsets, l.Extent())
}

// Hindexed is Indexed with offsets in bytes. It is MPI_Type_create_hindexed.
func (l *Layout) Hindexed(blocks, offsets []int) (*Layout, error) {
	return l.indexed(blocks, offsets, 1)
}

func (l *Layout) indexed(blocks, offsets []int, unit int) (*Layout, error) {
	if len(blocks) != len(offsets) {
		return nil, fault.Arg.Errorf("%d block lengths for %d offsets", len(blocks), len(offsets))
	}
	var b builder
	return b.finish(b.join(len(offsets), func(i int) Layout {
		return b.shift(b.block(*l, blocks[i]), b.mul(offsets[i], unit))
	}))
}

// IndexedBlock is Indexed with blocks of one length. It is MPI_Type_create_indexed_block.
func (l *Layout) IndexedBlock(block int, offsets []int) (*Layout, error) {
	return l.indexedBlock(block, offsets, l.Extent())
}

// HindexedBlock is IndexedBlock with offsets in bytes. It is MPI_Type_create_hindexed_block.
func (l *Layout) HindexedBlock(block int, offsets []int) (*Layout, error) {
	return l.indexedBlock(block, offsets, 1)
}

func (l *Layout) indexedBlock(block int, offsets []int, unit int) (*Layout, error) {
	var b builder
	return b.finish(b.scatter(b.block(*l, block), offsets, unit))
}

// A Field is Count copies of Layout, starting Offset bytes into a struct.
type Field struct {
	Offset, Count int
	Layout        *Layout
}

// Struct returns the fields one after another. Unless one of them was resized,
// the extent is padded to their strictest alignment. It is MPI_Type_create_struct.
func Struct(fields []Field) (*Layout, error) {
	var b builder
	l := b.join(len(fields), func(i int) Layout {
		return b.shift(b.block(*fields[i].Layout, fields[i].Count), fields[i].Offset)
	})
	if !l.resized && l.align > 1 {
		l.bounds.hi = b.add(l.bounds.hi, (l.align-l.Extent()%l.align)%l.align)
	}
	return b.finish(l)
}

// Resized returns l with another lower bound and extent. It is MPI_Type_create_resized.
func (l *Layout) Resized(lb, extent int) (*Layout, error) {
	var b builder
	return b.finish(b.resize(*l, lb, extent))
}

// A builder composes layouts with checked arithmetic. It keeps the first
// error, and what it returns after that has no meaning.
type builder struct{ err error }

func (b *builder) finish(l Layout) (*Layout, error) {
	b.checkWidth(l.bounds)
	if b.err != nil {
		return nil, b.err
	}
	return &l, nil
}

func (b *builder) checkFits(ok bool) {
	if !ok && b.err == nil {
		b.err = fault.Count.Errorf("the datatype's size or extent overflows %d bytes", math.MaxInt)
	}
}

func (b *builder) checkWidth(s span) {
	width := s.hi - s.lo
	b.checkFits((width < 0) == (s.hi < s.lo) && width != math.MinInt)
}

func (b *builder) add(x, y int) int {
	sum := x + y
	b.checkFits((sum < x) == (y < 0))
	return sum
}

func (b *builder) mul(x, y int) int {
	product := x * y
	b.checkFits(x == 0 || product/x == y && (x != -1 || y != math.MinInt))
	return product
}

// sweep returns what s covers as it moves by every distance in by.
func (b *builder) sweep(s, by span) span {
	s = span{b.add(s.lo, by.lo), b.add(s.hi, by.hi)}
	b.checkWidth(s)
	return s
}

// void reports whether l has no effect on a layout that includes it.
func (l *Layout) void() bool { return l.data.size == 0 && !l.resized }

func (b *builder) resize(l Layout, lb, extent int) Layout {
	l.bounds, l.resized = span{lb, b.add(lb, extent)}, true
	return l
}

func (b *builder) shift(l Layout, by int) Layout {
	if !l.void() {
		l.bounds = b.sweep(l.bounds, span{by, by})
	}
	if l.data.size > 0 {
		b.sweep(l.data.reach(), span{by, by})
		l.data.offset += by
	}
	return l
}

func (b *builder) block(l Layout, count int) Layout { return b.repeat(l, count, l.Extent()) }

func (b *builder) repeat(l Layout, count, stride int) Layout {
	if count < 0 && b.err == nil {
		b.err = fault.Count.Errorf("negative count or block length %d", count)
	}
	if count <= 0 || l.void() {
		return Layout{}
	}
	last := b.mul(count-1, stride)
	starts := span{min(last, 0), max(last, 0)}
	l.bounds = b.sweep(l.bounds, starts)
	b.sweep(l.data.reach(), starts)
	b.mul(count, l.data.size) // for its check
	if b.err != nil {
		return Layout{}
	}
	l.data = repeat(l.data, count, stride)
	return l
}

// scatter is join for copies of one item, at offsets that count units. The outermost two
// settle the bounds and any overflow, so the rest need no checks.
func (b *builder) scatter(item Layout, offsets []int, unit int) Layout {
	if len(offsets) == 0 {
		return Layout{}
	}
	outermost := [2]int{b.mul(slices.Min(offsets), unit), b.mul(slices.Max(offsets), unit)}
	ends := [2]Layout{b.shift(item, outermost[0]), b.shift(item, outermost[1])}
	whole := ends[0]
	whole.bounds = whole.bounds.union(ends[1].bounds)
	b.checkWidth(ends[0].data.reach().union(ends[1].data.reach()))
	b.mul(len(offsets), item.data.size) // for its check
	if b.err != nil || item.void() {
		return Layout{}
	}
	if item.data.size > 0 {
		parts := make([]piece, len(offsets))
		for i, offset := range offsets {
			parts[i] = item.data.at(item.data.offset + offset*unit)
		}
		whole.data = join(parts)
	}
	return whole
}

// join returns member(0) to member(n-1), one after another.
func (b *builder) join(n int, member func(i int) Layout) Layout {
	var whole Layout
	parts := make([]piece, 0, n)
	reach := span{math.MaxInt, math.MinInt}
	for i := range n {
		m := member(i)
		switch {
		case m.void():
			continue
		case whole.void() || m.resized && !whole.resized:
			whole.bounds, whole.resized = m.bounds, m.resized
		case m.resized == whole.resized:
			whole.bounds = whole.bounds.union(m.bounds)
		}
		whole.align = max(whole.align, m.align)
		if m.data.size > 0 {
			parts = append(parts, m.data)
			whole.data.size = b.add(whole.data.size, m.data.size)
			reach = reach.union(m.data.reach())
			b.checkWidth(reach)
		}
	}
	if b.err != nil {
		return Layout{}
	}
	whole.data = join(parts)
	return whole
}
