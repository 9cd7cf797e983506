package mpi_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

func BenchmarkGroupUnion(b *testing.B) {
	for _, ranks := range []int{8, 80} {
		b.Run(fmt.Sprint(ranks), func(b *testing.B) {
			all, group := testkit.Job(b, ranks, nil)[0].Group(), valid[mpi.Group](b)
			half := func() mpi.Group { return group(all.Include(rand.Perm(ranks)[:ranks/2]...)) }
			g, h := half(), half()
			for b.Loop() {
				if _, err := g.Union(h); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCart(b *testing.B) {
	testkit.Steps(b, 2, []int{2, 20}, func(c *mpi.Comm, dims int) (testkit.Step, error) {
		return func() error {
			grid, err := c.Cart(b.Context(), make([]mpi.Dim, dims)...)
			return errors.Join(err, grid.Close())
		}, nil
	})
}

func BenchmarkDistGraph(b *testing.B) {
	testkit.Steps(b, 2, []int{4, 10000, 100000}, func(c *mpi.Comm, n int) (testkit.Step, error) {
		edges := make([]mpi.Edge, n)
		for i := range edges {
			edges[i] = mpi.Edge{From: i % 2, To: i / 2 % 2}
		}
		return func() error {
			g, err := c.DistGraph(b.Context(), edges)
			return errors.Join(err, g.Close())
		}, nil
	})
}

func BenchmarkNeighborAlltoall(b *testing.B) {
	testkit.Steps(b, 2, []int{1, 1 << 14, 10 << 14}, func(c *mpi.Comm, n int) (testkit.Step, error) {
		ctx, dst, src := b.Context(), make([]float64, 2*n), make([]float64, 2*n)
		ring, err := c.Cart(ctx, mpi.Dim{Periodic: true})
		return func() error { return mpi.NeighborAlltoall(ctx, ring, dst, src) }, err
	})
}
