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
			return fault.Arg.Errorf("a dimension of the grid %v is negative", slices.Clone(sizes))
		case rest%size != 0:
			rest = 0
		default:
			rest /= size
		}
	}
	if rest == 0 || free == 0 && rest != 1 {
		return fault.Arg.Errorf("%d processes do not fill a grid of %v", n, slices.Clone(sizes))
	}
	s := search{slots: min(free, mostFactors), bestRange: math.MaxInt}
	if free > 0 {
		s.extend(0, rest)
	}
	for i := range sizes {
		if sizes[i] == 0 {
			sizes[i] = 1
			if s.slots > 0 {
				s.slots--
				sizes[i] = s.best[s.slots]
			}
		}
	}
	return nil
}

const mostFactors = 31 // with so many one is already 1, and so are any further ones

// A search tries the ways to write a number as so many factors in rising order. It tries larger
// factors first, so the first way that has the narrowest range also wins the tie.
type search struct {
	slots         int
	factors, best [mostFactors]int
	bestRange     int
}

// extend tries the ways that start with the first n factors, and whose others multiply to rest.
func (s *search) extend(n, rest int) {
	// The next factor is at most the geometric mean of those to come, and the last at least that.
	left := s.slots - n
	mean := int(math.Pow(float64(rest), 1/float64(left)) + 1e-6)
	for d := mean; d > 0 && (n == 0 || d >= s.factors[n-1]); d-- {
		if rest%d != 0 {
			continue
		}
		s.factors[n] = d
		if mean-s.factors[0] >= s.bestRange {
			return
		}
		if left == 1 {
			s.best, s.bestRange = s.factors, d-s.factors[0]
			return
		}
		s.extend(n+1, rest/d)
	}
}
