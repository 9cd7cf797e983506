package main

import (
	"math"
	"slices"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func solveSerially(n int, tol float64) (plate []float64, sweeps int) {
	plate = make([]float64, n*n)
	for change := tol; change >= tol; sweeps++ {
		old := slices.Clone(plate)
		at := func(i, j int) float64 {
			switch {
			case i < 0:
				return 1
			case i == n || j < 0 || j == n:
				return 0
			}
			return old[i*n+j]
		}
		change = 0
		for cell := range plate {
			i, j := cell/n, cell%n
			plate[cell] = (at(i-1, j) + at(i+1, j) + at(i, j-1) + at(i, j+1)) / 4
			change = max(change, math.Abs(plate[cell]-old[cell]))
		}
	}
	return plate, sweeps
}

func TestAnyNumberOfRanksGivesTheSerialBits(t *testing.T) {
	const tol = 1e-2
	for _, ranks := range []int{1, 2, 4, 6, 7} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			for _, n := range []int{1, 2, 5, 13} {
				got, sweeps, err := solve(t.Context(), c, n, tol)
				if err != nil {
					t.Fatal(err)
				}
				if c.Rank() > 0 {
					continue
				}
				if want, wantSweeps := solveSerially(n, tol); !slices.Equal(got, want) || sweeps != wantSweeps {
					t.Errorf("size %d on %d ranks: another plate after %d sweeps, for %d", n, ranks, sweeps, wantSweeps)
				}
			}
		})
	}
}
