package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

const testSize = 37

func serialLife(generations int) []byte {
	const n = testSize
	board := make([]byte, n*n)
	for at := range board {
		board[at] = seed(at/n, at%n)
	}
	for range generations {
		next := make([]byte, n*n)
		for at, cell := range board {
			neighbours := -cell
			for k := range 9 {
				neighbours += board[(at/n+n+k/3-1)%n*n+(at%n+n+k%3-1)%n]
			}
			if neighbours == 3 || neighbours == 2 && cell == 1 {
				next[at] = 1
			}
		}
		board = next
	}
	return board
}

func TestAnyNumberOfRanksCarriesOnFromAnyOther(t *testing.T) {
	const steps = 7
	name := filepath.Join(t.TempDir(), "life")
	for run, ranks := range []int{3, 5, 1, 2} {
		generation := (run + 1) * steps
		want := serialLife(generation)
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			h, alive, err := play(t.Context(), c, name, testSize, steps)
			if err != nil || h.Generation != int64(generation) || alive != bytes.Count(want, []byte{1}) || alive == 0 {
				t.Errorf("got %+v, %d alive, %v", h, alive, err)
			}
		})
		if saved, err := os.ReadFile(name); err != nil || !bytes.Equal(saved[headerBytes:], want) {
			t.Fatalf("the board of %d ranks differs from the serial one: %v", ranks, err)
		}
	}
}

func TestAnotherKindOfFileIsRefused(t *testing.T) {
	name := filepath.Join(t.TempDir(), "notes")
	if err := os.WriteFile(name, []byte("these are not the cells of a board"), 0o600); err != nil {
		t.Fatal(err)
	}
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		if _, _, err := play(t.Context(), c, name, testSize, 1); err == nil || !strings.Contains(err.Error(), "not a checkpoint") {
			t.Errorf("got %v", err)
		}
	})
}
