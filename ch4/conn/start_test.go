package conn

import (
	"slices"
	"testing"
)

func TestNearbyRanksAreFewAndMutual(t *testing.T) {
	for most := range 10 {
		var ranks []int
		for n := 1; n <= 40; n++ {
			ranks = append(ranks, 3*n)
			for _, me := range ranks {
				near := nearby(ranks, me, most)
				distinct := len(slices.Compact(slices.Sorted(slices.Values(near))))
				if distinct != len(near) || distinct > most || n-1 <= most && distinct != n-1 || slices.Contains(near, me) {
					t.Fatalf("rank %d of %v has %v, for at most %d", me, ranks, near, most)
				}
				for _, other := range near {
					if !slices.Contains(nearby(ranks, other, most), me) {
						t.Fatalf("among %v, rank %d would wait for %d in vain", ranks, me, other)
					}
				}
			}
		}
	}
	if near := nearby(nil, 0, 8); near != nil {
		t.Errorf("a rank that knows of no others has %v", near)
	}
}
