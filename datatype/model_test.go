package datatype

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// A model is a datatype as MPI defines it: a list of every byte, and of the
// markers that resizing leaves.
type model struct {
	bytes        []int
	lower, upper []int // bounds that follow from data
	lbs, ubs     []int // markers
	align        int
	recipe       string
}

func (m model) bounds() (lb, ub int) {
	switch {
	case len(m.lbs) > 0:
		return slices.Min(m.lbs), slices.Max(m.ubs)
	case len(m.bytes) > 0:
		return slices.Min(m.lower), slices.Max(m.upper)
	default:
		return 0, 0
	}
}

func (m model) extent() int {
	lb, ub := m.bounds()
	return ub - lb
}

// add appends count copies of old, starting at offset.
func (m *model) add(old model, offset, count int) {
	lb, ub := old.bounds()
	for i := range count {
		at := offset + i*(ub-lb)
		for _, b := range old.bytes {
			m.bytes = append(m.bytes, at+b)
		}
		if len(old.lbs) > 0 {
			m.lbs, m.ubs = append(m.lbs, at+lb), append(m.ubs, at+ub)
		} else if len(old.bytes) > 0 {
			m.lower, m.upper = append(m.lower, at+lb), append(m.upper, at+ub)
		}
		m.align = max(m.align, old.align)
	}
}

func (m *model) resize(lb, extent int) { m.lbs, m.ubs = []int{lb}, []int{lb + extent} }

// addArray appends, in memory order, the elements of an array that keep accepts in every dimension.
func (m *model) addArray(old model, shape []int, order Order, keep func(dim, index int) bool) {
	total := 1
	for _, n := range shape {
		total *= n
	}
	dims := []int{0, 1, 2}[:len(shape)]
	if order == RowMajor {
		slices.Reverse(dims)
	}
	for i := range total {
		kept, rest := true, i
		for _, d := range dims {
			kept, rest = kept && keep(d, rest%shape[d]), rest/shape[d]
		}
		if kept {
			m.add(old, i*old.extent(), 1)
		}
	}
	m.resize(0, total*old.extent())
}

// A generator makes random layouts together with their models.
type generator struct {
	*rand.Rand
	t *testing.T
}

func (g generator) between(lo, hi int) int { return lo + g.IntN(hi-lo+1) }

func (g generator) ints(n, lo, hi int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = g.between(lo, hi)
	}
	return s
}

func (g generator) layout(depth int) (*Layout, model) {
	if depth == 0 {
		size := []int{1, 2, 3, 4, 4, 8, 8, 12, 16, 24}[g.IntN(10)]
		m := model{lower: []int{0}, upper: []int{size}, align: size & -size, recipe: fmt.Sprint("Basic ", size)}
		for i := range size {
			m.bytes = append(m.bytes, i)
		}
		return Basic(size, m.align), m
	}
	old, oldModel := g.layout(depth - 1)
	if len(oldModel.bytes) > 1000 || max(old.Extent(), -old.Extent(), old.TrueExtent()) > 5000 {
		return old, oldModel
	}
	constructors := []func(*Layout, model) (*Layout, model, error){
		g.vector, g.vector, g.indexed, g.indexed, g.structure, g.resized, g.subarray, g.darray,
	}
	l, m, err := constructors[g.IntN(len(constructors))](old, oldModel)
	m.recipe = oldModel.recipe + "; " + m.recipe
	if err != nil {
		g.t.Fatalf("%s: %v", m.recipe, err)
	}
	return l, m
}

func (g generator) vector(old *Layout, oldModel model) (l *Layout, m model, err error) {
	count, block, stride := g.IntN(6), g.between(1, 3), g.between(-4, 5)
	if old.Size() < 50 && g.IntN(3) == 0 {
		count, block = g.IntN(150), 1
	}
	switch g.IntN(4) {
	case 0:
		block, stride = 1, oldModel.extent()
		l, err = old.Contiguous(count)
	case 1:
		stride = g.between(-60, 60)
		l, err = old.Hvector(count, block, stride)
	default:
		l, err = old.Vector(count, block, stride)
		stride *= oldModel.extent()
	}
	for i := range count {
		m.add(oldModel, i*stride, block)
	}
	m.recipe = fmt.Sprint("Hvector ", count, block, stride)
	return l, m, err
}

func (g generator) indexed(old *Layout, oldModel model) (l *Layout, m model, err error) {
	n, unit := g.IntN(7), oldModel.extent()
	blocks, offsets := g.ints(n, 0, 3), g.ints(n, -6, 12)
	block := g.between(1, 2)
	switch g.IntN(4) {
	case 0:
		l, err = old.Indexed(blocks, offsets)
	case 1:
		unit, offsets = 1, g.ints(n, -100, 100)
		l, err = old.Hindexed(blocks, offsets)
	case 2:
		blocks = slices.Repeat([]int{block}, n)
		l, err = old.IndexedBlock(block, offsets)
	default:
		blocks, unit, offsets = slices.Repeat([]int{block}, n), 1, g.ints(n, -100, 100)
		l, err = old.HindexedBlock(block, offsets)
	}
	for i := range n {
		m.add(oldModel, offsets[i]*unit, blocks[i])
	}
	m.recipe = fmt.Sprint("Indexed ", blocks, offsets, unit)
	return l, m, err
}

func (g generator) structure(old *Layout, oldModel model) (*Layout, model, error) {
	m := model{recipe: "Struct"}
	var fields []Field
	for offset := g.between(-8, 8); len(fields) == 0 || g.IntN(3) > 0; {
		count := g.IntN(3)
		fields = append(fields, Field{offset, count, old})
		m.add(oldModel, offset, count)
		m.recipe += fmt.Sprintf(" {%d %d %s}", offset, count, oldModel.recipe)
		offset += count*old.Extent() + g.IntN(2)*g.between(-4, 12)
		old, oldModel = g.layout(g.IntN(2))
	}
	for len(m.lbs) == 0 && len(m.bytes) > 0 && m.extent()%m.align != 0 {
		m.upper = []int{slices.Max(m.upper) + 1}
	}
	l, err := Struct(fields)
	return l, m, err
}

func (g generator) resized(old *Layout, m model) (*Layout, model, error) {
	lb, extent := g.between(-16, 16), g.between(-16, 48)
	m.resize(lb, extent)
	m.recipe = fmt.Sprint("Resized ", lb, extent)
	l, err := old.Resized(lb, extent)
	return l, m, err
}

func (g generator) subarray(old *Layout, oldModel model) (l *Layout, m model, err error) {
	shape, order := g.ints(g.between(1, 3), 1, 4), Order(g.IntN(2))
	var start, size []int
	for d, n := range shape {
		size = append(size, g.between(1, n))
		start = append(start, g.between(0, n-size[d]))
	}
	m.addArray(oldModel, shape, order, func(d, i int) bool { return start[d] <= i && i < start[d]+size[d] })
	m.recipe = fmt.Sprint("Subarray ", shape, start, size, order)
	l, err = old.Subarray(shape, start, size, order)
	return l, m, err
}

func (g generator) darray(old *Layout, oldModel model) (l *Layout, m model, err error) {
	shape, order := g.ints(g.between(1, 2), 1, 9), Order(g.IntN(2))
	var axes []Axis
	var owned []func(int) bool
	size, rank := 1, 0
	for _, n := range shape {
		a := Axis{Length: n, Procs: g.between(1, 3), Distribution: Distribution(g.IntN(3))}
		coord, block := g.IntN(a.Procs), n
		switch a.Distribution {
		case Block:
			block = (n + a.Procs - 1) / a.Procs
			if g.IntN(2) == 0 {
				block += g.IntN(3)
				a.Block = block
			}
		case Cyclic:
			a.Block = g.IntN(4)
			block = max(a.Block, 1)
		}
		axes, size, rank = append(axes, a), size*a.Procs, rank*a.Procs+coord
		owned = append(owned, func(i int) bool { return i/block%a.Procs == coord })
	}
	m.addArray(oldModel, shape, order, func(d, i int) bool { return owned[d](i) })
	m.recipe = fmt.Sprint("Darray ", size, rank, axes, order)
	l, err = old.Darray(size, rank, axes, order)
	return l, m, err
}
