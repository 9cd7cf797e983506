package topology

import (
	"iter"
	"math/bits"
)

// A CPUSet has a bit for each of a host's cores, as the kernel numbers them.
type CPUSet []byte

func (s *CPUSet) add(core int) {
	for len(*s) <= core/8 {
		*s = append(*s, 0)
	}
	(*s)[core/8] |= 1 << (core % 8)
}

func (s CPUSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, rest := range s {
			for ; rest != 0; rest &= rest - 1 {
				if !yield(8*i + bits.TrailingZeros8(rest)) {
					return
				}
			}
		}
	}
}

func (s CPUSet) count() (n int) {
	for _, b := range s {
		n += bits.OnesCount8(b)
	}
	return n
}

// Overlaps reports whether two sets have a core in common.
func (s CPUSet) Overlaps(other CPUSet) bool {
	for i := range min(len(s), len(other)) {
		if s[i]&other[i] != 0 {
			return true
		}
	}
	return false
}
