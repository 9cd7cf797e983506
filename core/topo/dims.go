package topo

import (
	"math"
	"slices"

	"github.com/methane/methane/internal/fault"
)

// ChooseDims replaces the zeros in sizes, so that the product is n (MPI_Dims_create).
// The new sizes do not increase. Their range is as narrow as can be, and of the choices
// that tie on that, the one whose smallest sizes are largest wins, as in MPICH.
func ChooseDims(n int, sizes []int) error {
	if n < 1 || n > math.MaxInt32 {
		return fault.Arg.Errorf("a grid cannot have %d processes", n)
	}
	rest, free := n, 0
	for _, size := range sizes {
		switch {
		case size == 0:
			free++
		case size < 0:
			return fault.Arg.Errorf("a dimension of the grid %v is negative", sizes)
		case rest%size != 0:
			return fault.Arg.Errorf("%d processes do not fill a grid of %v", n, sizes)
		default:
			rest /= size
		}
	}
	if free == 0 && rest != 1 {
		return fault.Arg.Errorf("%d processes do not fill a grid of %v", n, sizes)
	}
	s := search{divisors: divisors(rest), slots: free, bestRange: math.MaxInt}
	s.extend(nil, rest)
	for i := range sizes {
		if sizes[i] == 0 {
			sizes[i] = 1
			if len(s.best) > 0 {
				sizes[i], s.best = s.best[0], s.best[1:]
			}
		}
	}
	return nil
}

func divisors(n int) []int {
	var all []int
	for d := 1; d*d <= n; d++ {
		if n%d == 0 {
			all = append(all, d, n/d)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// A search tries the factorisations of a number in lexical order. Factors of 1 are left out.
type search struct {
	divisors  []int
	slots     int
	best      []int
	bestRange int
}

func (s *search) extend(factors []int, rest int) {
	if rest == 1 {
		if len(factors) == 0 {
			return
		}
		least := 1
		if len(factors) == s.slots {
			least = factors[s.slots-1]
		}
		if width := factors[0] - least; width < s.bestRange || width == s.bestRange && endsHigher(factors, s.best) {
			s.best, s.bestRange = slices.Clone(factors), width
		}
		return
	}
	// The largest factor to come is at least the mean of them all, and the smallest at most that.
	mean := math.Pow(float64(rest), 1/float64(s.slots-len(factors)))
	for _, d := range s.divisors[1:] {
		largest := d
		if len(factors) > 0 {
			largest = factors[0]
		}
		if len(factors) > 0 && d > factors[len(factors)-1] || largest-int(mean+0.5) > s.bestRange {
			return
		}
		if rest%d == 0 && float64(d) > mean-0.5 && (len(factors)+1 < s.slots || d == rest) {
			s.extend(append(factors, d), rest/d)
		}
	}
}

// endsHigher compares two factorisations from their smallest factors up.
func endsHigher(a, b []int) bool {
	if len(a) != len(b) { // the shorter has more factors of 1
		return len(a) > len(b)
	}
	for i, factor := range slices.Backward(a) {
		if factor != b[i] {
			return factor > b[i]
		}
	}
	return false
}
