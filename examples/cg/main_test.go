package main

import (
	"math"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

const n = 6

// solveSerially uses another method, Gauss-Seidel, and keeps a border of zeros.
func solveSerially() (x [n + 2][n + 2][n + 2]float64) {
	for range 300 {
		for cell := range n * n * n {
			i, j, k := 1+cell/n/n, 1+cell/n%n, 1+cell%n
			x[i][j][k] = (1 + x[i-1][j][k] + x[i+1][j][k] + x[i][j-1][k] + x[i][j+1][k] + x[i][j][k-1] + x[i][j][k+1]) / 6
		}
	}
	return x
}

func TestAnyNumberOfRanksGivesTheSerialAnswer(t *testing.T) {
	want := solveSerially()
	for _, ranks := range []int{1, 2, 5, 7, 8} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			grid, err := newGrid(t.Context(), c, n)
			if err != nil {
				t.Fatal(err)
			}
			if grid == nil {
				return
			}
			s := solver{grid: grid, box: boxAt(grid.Coords(), grid.Dims(), n)}
			x, _, err := s.solve(t.Context(), 1e-12)
			if err != nil {
				t.Fatal(err)
			}
			for row, at := range s.rows {
				for k, got := range x[at:][:s.size[2]] {
					i, j, k := s.origin[0]+row/s.size[1], s.origin[1]+row%s.size[1], s.origin[2]+k
					if !(math.Abs(got-want[i+1][j+1][k+1]) < 1e-9) {
						t.Fatalf("on %d ranks, cell %d,%d,%d is %v, not %v", ranks, i, j, k, got, want[i+1][j+1][k+1])
					}
				}
			}
		})
	}
}
