package testkit

import (
	"fmt"
	"testing"

	"github.com/methane/methane/mpi"
)

// A Step is one rank's share of one operation of a benchmark.
type Step func() error

// Steps runs a benchmark for each size, on ranks in this process. prepare is called on
// every rank, outside the timing, and so is a first step that warms up.
func Steps(b *testing.B, ranks int, sizes []int, prepare func(c *mpi.Comm, size int) (Step, error)) {
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			steps := make([]Step, ranks)
			Each(b, Job(b, ranks, nil), func(rank int, c *mpi.Comm) (err error) {
				if steps[rank], err = prepare(c, size); err == nil {
					err = steps[rank]()
				}
				return err
			})
			b.ReportAllocs()
			b.ResetTimer()
			Each(b, steps, func(_ int, step Step) (err error) {
				for i := 0; i < b.N && err == nil; i++ {
					err = step()
				}
				return err
			})
			b.StopTimer()
		})
	}
}
