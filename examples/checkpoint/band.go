package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/methane/methane/mpi"
)

// A band is one rank's columns. Each row in memory has a neighbour's cell at either end.
type band struct {
	win         *mpi.Win[byte]
	cells, next []byte
	size        int // of the board
	first, cols int
	edges       [2]edge
}

// An edge is a column of this rank, and where a neighbour wants it.
type edge struct {
	column    mpi.View
	rank, off int
	border    mpi.Pattern[byte]
}

func newBand(ctx context.Context, world *mpi.Comm, size int64) (*band, error) {
	ranks, n := world.Size(), int(size)
	if n < ranks || n > maxSize {
		return nil, fmt.Errorf("the size is %d, and must be from %d, the number of ranks, to %d",
			n, ranks, maxSize)
	}
	colsOf := func(rank int) int { return (rank+1)*n/ranks - rank*n/ranks }
	me := world.Rank()
	b := &band{size: n, first: me * n / ranks, cols: colsOf(me)}
	var err error
	if b.win, err = mpi.AllocWin[byte](ctx, world, n*b.width()); err != nil {
		return nil, err
	}
	b.cells, b.next = b.win.Local(), make([]byte, n*b.width())
	towards := func(rank, col, off int) edge {
		column := mpi.Strided(b.cells[col:], n, 1, b.width())
		border := mpi.StridedPattern[byte](n, 1, colsOf(rank)+2)
		return edge{column, rank, off, border}
	}
	left, right := (me+ranks-1)%ranks, (me+1)%ranks
	b.edges = [2]edge{towards(left, 1, colsOf(left)+1), towards(right, b.cols, 0)}
	return b, nil
}

func (b *band) width() int { return b.cols + 2 }

func (b *band) row(i int) []byte { return b.cells[(i+b.size)%b.size*b.width():][:b.width()] }

func (b *band) inMemory() mpi.View {
	return mpi.Strided(b.cells[1:], b.size, b.cols, b.width())
}

func (b *band) onBoard() mpi.Pattern[byte] {
	return mpi.SubarrayPattern[byte]([]int{b.size, b.size}, []int{0, b.first}, []int{b.size, b.cols})
}

// seed returns a cell of the first generation, which depends on its place alone.
func seed(row, col int) byte {
	x := uint64(row<<32|col+1) * 0x9e3779b97f4a7c15
	return byte((x ^ x>>29) * 0x9e3779b97f4a7c15 >> 63)
}

func (b *band) sow() {
	for i := range b.size {
		for j := range b.cols {
			b.row(i)[j+1] = seed(i, b.first+j)
		}
	}
}

func (b *band) step(ctx context.Context) error {
	err := b.win.Fence(ctx)
	for _, e := range b.edges {
		err = cmp.Or(err, b.win.PutView(ctx, e.column, e.rank, e.off, e.border))
	}
	if err = cmp.Or(err, b.win.Fence(ctx)); err != nil {
		return err
	}
	for i := range b.size {
		above, row, below, next := b.row(i-1), b.row(i), b.row(i+1), b.next[i*b.width():]
		for j := 1; j <= b.cols; j++ {
			neighbours := above[j-1] + above[j] + above[j+1] +
				row[j-1] + row[j+1] +
				below[j-1] + below[j] + below[j+1]
			next[j] = 0
			if neighbours|row[j] == 3 {
				next[j] = 1
			}
		}
	}
	copy(b.cells, b.next)
	return nil
}

func (b *band) alive() (n int) {
	for i := range b.size {
		for _, cell := range b.row(i)[1 : b.cols+1] {
			n += int(cell)
		}
	}
	return n
}
