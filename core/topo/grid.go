package topo

import (
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
)

// A Dim is one dimension of a grid.
type Dim struct {
	Size     int
	Periodic bool
}

// A Grid numbers its places so that the last coordinate varies fastest. One of no
// dimensions has one place.
type Grid []Dim

// Check returns an error unless the grid has from 1 to limit places.
func (g Grid) Check(limit int) error {
	room := limit
	for i, dim := range g {
		if dim.Size < 1 {
			return fault.Arg.Errorf("dimension %d of the grid has size %d", i, dim.Size)
		}
		if room /= dim.Size; room == 0 {
			return fault.Arg.Errorf("a grid of %v needs more than %d processes", g.Sizes(), limit)
		}
	}
	return nil
}

// Sizes returns the size of each dimension.
func (g Grid) Sizes() []int {
	sizes := make([]int, len(g))
	for i, dim := range g {
		sizes[i] = dim.Size
	}
	return sizes
}

// Size returns the number of places.
func (g Grid) Size() int {
	size := 1
	for _, dim := range g {
		size *= dim.Size
	}
	return size
}

// Coords returns where a rank is (MPI_Cart_coords), in the memory of room if that has the capacity.
func (g Grid) Coords(room []int, rank int) ([]int, error) {
	if rank < 0 || rank >= g.Size() {
		return nil, fault.Rank.Errorf("%d is not between 0 and %d", rank, g.Size()-1)
	}
	coords := slices.Grow(room[:0], len(g))[:len(g)]
	for i, dim := range slices.Backward(g) {
		coords[i], rank = rank%dim.Size, rank/dim.Size
	}
	return coords, nil
}

// Rank returns who is at the coordinates, which wrap in periodic dimensions (MPI_Cart_rank).
func (g Grid) Rank(coords []int) (rank int, _ error) {
	if len(coords) != len(g) {
		return 0, fault.Arg.Errorf("%d coordinates for a grid of %d dimensions", len(coords), len(g))
	}
	for i, dim := range g {
		at, inside := dim.place(coords[i])
		if !inside {
			return 0, fault.Arg.Errorf("coordinate %d is %d, outside a dimension of size %d",
				i, coords[i], dim.Size)
		}
		rank = rank*dim.Size + at
	}
	return rank, nil
}

func (d Dim) place(coord int) (at int, inside bool) {
	if d.Periodic {
		return (coord%d.Size + d.Size) % d.Size, true
	}
	return coord, 0 <= coord && coord < d.Size
}

// Shift returns the ranks that are so many places before and after a rank along one
// dimension, or ch4.ProcNull beyond an edge (MPI_Cart_shift).
func (g Grid) Shift(rank, dim, by int) (source, dest int, _ error) {
	if dim < 0 || dim >= len(g) {
		return 0, 0, fault.Arg.Errorf("a grid of %d dimensions has no dimension %d", len(g), dim)
	}
	d, stride := g[dim], g[dim+1:].Size()
	if d.Periodic { // otherwise a coordinate that overflows is negative, and so outside
		by %= d.Size
	}
	here := rank / stride % d.Size
	step := func(by int) int {
		if there, inside := d.place(here + by); inside {
			return rank + (there-here)*stride
		}
		return ch4.ProcNull
	}
	return step(-by), step(by), nil
}

// Neighbors returns the rank before and the rank after, for each dimension in turn.
func (g Grid) Neighbors(rank int) []int {
	neighbors := make([]int, 0, 2*len(g))
	for dim := range g {
		before, after, _ := g.Shift(rank, dim, 1) // dim is in range
		neighbors = append(neighbors, before, after)
	}
	return neighbors
}
