package main

import (
	"math"

	"github.com/methane/methane/mpi"
)

// A tile is one rank's rectangle of the plate. Its cells are stored by rows, inside a
// border one cell wide, so the first of its own is at (1, 1).
type tile struct{ top, left, rows, cols int }

func tileAt(coords []int, dims []mpi.Dim, n int) (t tile) {
	share := func(dim int) (first, count int) {
		first = n * coords[dim] / dims[dim].Size
		return first, n*(coords[dim]+1)/dims[dim].Size - first
	}
	t.top, t.rows = share(0)
	t.left, t.cols = share(1)
	return t
}

func (t tile) width() int { return t.cols + 2 }

// coldCells returns cells at 0, with the hot edge in the border if the tile touches it.
func (t tile) coldCells() []float64 {
	u := make([]float64, (t.rows+2)*t.width())
	if t.top == 0 {
		for j := range t.width() {
			u[j] = 1
		}
	}
	return u
}

// relaxRow sets v to the mean of u's neighbours in columns first to last of row i, and
// returns the greatest change.
func (t tile) relaxRow(v, u []float64, i, first, last int) (change float64) {
	w := t.width()
	for at := i*w + first; at <= i*w+last; at++ {
		v[at] = (u[at-w] + u[at+w] + u[at-1] + u[at+1]) / 4
		if step := math.Abs(v[at] - u[at]); step > change {
			change = step
		}
	}
	return change
}

// relaxInterior relaxes the cells that need nothing from the border.
func (t tile) relaxInterior(v, u []float64) (change float64) {
	for i := 2; i < t.rows; i++ {
		change = max(change, t.relaxRow(v, u, i, 2, t.cols-1))
	}
	return change
}

// relaxEdges relaxes the rest.
func (t tile) relaxEdges(v, u []float64) float64 {
	change := max(t.relaxRow(v, u, 1, 1, t.cols), t.relaxRow(v, u, t.rows, 1, t.cols))
	for i := 2; i < t.rows; i++ {
		change = max(change, t.relaxRow(v, u, i, 1, 1), t.relaxRow(v, u, i, t.cols, t.cols))
	}
	return change
}
