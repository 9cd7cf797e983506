package mpi_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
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

func BenchmarkCartSub(b *testing.B) {
	testkit.Steps(b, 2, []int{2, 20}, func(c *mpi.Comm, dims int) (testkit.Step, error) {
		grid, err := c.Cart(b.Context(), make([]mpi.Dim, dims)...)
		return func() error {
			part, err := grid.Sub(b.Context(), slices.Repeat([]bool{true, false}, dims/2)...)
			return errors.Join(err, part.Close())
		}, err
	})
}

func BenchmarkGraph(b *testing.B) {
	for name, build := range map[string]func(c *mpi.Comm, dests [][]int) (*mpi.Graph, error){
		"Whole": func(c *mpi.Comm, dests [][]int) (*mpi.Graph, error) { return c.Graph(b.Context(), dests) },
		"Adjacent": func(c *mpi.Comm, dests [][]int) (*mpi.Graph, error) {
			return c.AdjacentGraph(b.Context(), dests[c.Rank()], dests[c.Rank()])
		},
	} {
		b.Run(name, func(b *testing.B) {
			testkit.Steps(b, 2, []int{4, 1000, 10000}, func(c *mpi.Comm, n int) (testkit.Step, error) {
				dests := [][]int{slices.Repeat([]int{1}, n), make([]int, n)}
				return func() error {
					g, err := build(c, dests)
					return errors.Join(err, g.Close())
				}, nil
			})
		})
	}
}

func BenchmarkNeighbors(b *testing.B) {
	for _, bench := range []struct {
		name string
		call func(r *benchRank, ring *mpi.Cart) error
	}{
		{"Allgather", func(r *benchRank, ring *mpi.Cart) error { return mpi.NeighborAllgather(r.ctx, ring, r.allIn, r.out) }},
		{"Alltoall", func(r *benchRank, ring *mpi.Cart) error { return mpi.NeighborAlltoall(r.ctx, ring, r.allIn, r.allOut) }},
		{"Allgatherv", func(r *benchRank, ring *mpi.Cart) error { return mpi.NeighborAllgatherv(r.ctx, ring, &r.parts, r.out) }},
		{"Alltoallv", func(r *benchRank, ring *mpi.Cart) error {
			return mpi.NeighborAlltoallv(r.ctx, ring, &r.parts, r.listOut)
		}},
		{"Alltoallw", func(r *benchRank, ring *mpi.Cart) error {
			return mpi.NeighborAlltoallw(r.ctx, ring, r.viewsIn, r.viewsOut)
		}},
		{"Ialltoall", func(r *benchRank, ring *mpi.Cart) error {
			return r.wait(mpi.IneighborAlltoall(ring, r.allIn, r.allOut))
		}},
	} {
		b.Run(bench.name, func(b *testing.B) {
			testkit.Steps(b, 2, []int{8, 1000, 10_000, 100_000, 1_000_000}, func(c *mpi.Comm, bytes int) (testkit.Step, error) {
				r := newBenchRank(b.Context(), c, bytes/8)
				ring, err := c.Cart(r.ctx, mpi.Dim{Periodic: true})
				return func() error { return bench.call(r, ring) }, err
			})
		})
	}
}
