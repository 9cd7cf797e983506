package pool_test

import (
	"context"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/pool"
)

// BenchmarkMap times a pool's whole life, for so many tasks that do nothing.
func BenchmarkMap(b *testing.B) {
	echo := func(_ context.Context, n int) (int, error) { return n, nil }
	testkit.Steps(b, 2, []int{1, 1000, 10000}, func(c *mpi.Comm, tasks int) (testkit.Step, error) {
		return func() error {
			return pool.Run(b.Context(), c, echo, func(p *pool.Pool[int, int]) error {
				for _, err := range p.Map(b.Context(), upTo(tasks)) {
					if err != nil {
						return err
					}
				}
				return nil
			})
		}, nil
	})
}
