package topo_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/fault"
)

// narrowest tries every way to write n as so many factors of at most limit.
func narrowest(prefix []int, n, slots, limit int) (best []int) {
	if slots == 0 {
		if n == 1 {
			return slices.Clone(prefix)
		}
		return nil
	}
	width := func(s []int) int { return s[0] - s[len(s)-1] }
	upwards := func(s []int) []int { return slices.Sorted(slices.Values(s)) }
	for d := 1; d <= min(n, limit); d++ {
		if n%d != 0 {
			continue
		}
		if s := narrowest(append(prefix, d), n/d, slots-1, d); s != nil && (best == nil || width(s) < width(best) || width(s) == width(best) && slices.Compare(upwards(s), upwards(best)) > 0) {
			best = s
		}
	}
	return best
}

func TestChosenDimsAreTheNarrowest(t *testing.T) {
	for n := 1; n <= 1500; n++ {
		for slots := 1; slots <= 5; slots++ {
			got, want := make([]int, slots), narrowest(nil, n, slots, n)
			if err := topo.ChooseDims(n, got); err != nil || !slices.Equal(got, want) {
				t.Fatalf("%d in %d dimensions: got %v, %v; want %v", n, slots, got, err, want)
			}
		}
	}
}

func TestDimsAreChosenForHugeGrids(t *testing.T) {
	for _, n := range []int{math.MaxInt32, 1 << 30, 2095133040, 735134400} {
		for _, slots := range []int{2, 3, 7, 12, 1000} {
			sizes, product := make([]int, slots), 1
			err := topo.ChooseDims(n, sizes)
			for _, size := range sizes {
				product *= size
			}
			if err != nil || product != n {
				t.Errorf("%d in %d dimensions: got %v, %v", n, slots, sizes, err)
			}
		}
	}
}

func TestGivenDimsAreKeptOrRefused(t *testing.T) {
	sizes := []int{0, 3, 0}
	if err := topo.ChooseDims(24, sizes); err != nil || !slices.Equal(sizes, []int{4, 3, 2}) {
		t.Errorf("got %v, %v", sizes, err)
	}
	for _, sizes := range [][]int{{0, 5}, {-2, 0}, {2, 3}, {}, {math.MaxInt, 0}} {
		if err := topo.ChooseDims(24, sizes); !errors.Is(err, fault.Arg) {
			t.Errorf("%v: got %v", sizes, err)
		}
	}
}

func TestShiftAgreesWithCoordinates(t *testing.T) {
	g := topo.Grid{{Size: 3, Periodic: true}, {Size: 1, Periodic: true}, {Size: 4}}
	for rank := range g.Size() {
		for dim := range g {
			for by := -7; by <= 7; by++ {
				moved := func(by int) int {
					coords, _ := g.Coords(nil, rank)
					coords[dim] += by
					if there, err := g.Rank(coords); err == nil {
						return there
					}
					return ch4.ProcNull
				}
				if source, dest, err := g.Shift(rank, dim, by); err != nil || source != moved(-by) || dest != moved(by) {
					t.Fatalf("rank %d by %d along %d: got %d, %d, %v", rank, by, dim, source, dest, err)
				}
			}
		}
	}
	if coords, _ := g.Coords(nil, 9); !slices.Equal(coords, []int{2, 0, 1}) {
		t.Errorf("rank 9 is at %v", coords)
	}
	if source, dest, _ := g.Shift(1, 2, math.MinInt); source != ch4.ProcNull || dest != ch4.ProcNull {
		t.Errorf("the longest shift gave %d, %d", source, dest)
	}
}

func TestGridMustFit(t *testing.T) {
	for _, dims := range [][]topo.Dim{{{Size: 0}}, {{Size: 3}, {Size: 3}}, {{Size: 1 << 32}, {Size: 1 << 32}}} {
		if err := topo.Grid(dims).Check(8); !errors.Is(err, fault.Arg) {
			t.Errorf("%v: got %v", dims, err)
		}
	}
}
