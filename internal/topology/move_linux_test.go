package topology

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSameCoreAgreesWithPartition(t *testing.T) {
	var set unix.CPUSet
	for cores := 1; cores <= 7; cores++ {
		set.Set(3 * cores)
		for n := cores + 1; n <= 4*cores; n++ {
			for i := range n {
				first, count := SameCore(i, n, cores)
				for other := range n {
					shares := Partition(&set, i, n) == Partition(&set, other, n)
					if shares != (first <= other && other < first+count) {
						t.Fatalf("%d of %d on %d cores: %d from %d, which is wrong about %d", i, n, cores, count, first, other)
					}
				}
			}
		}
	}
}
