package mpi_test

import (
	"slices"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestCollectivesAgreeWithSerialAnswers(t *testing.T) {
	for _, ranks := range []int{1, 2, 3, 6, 13} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			ctx, me := t.Context(), c.Rank()
			for _, n := range []int{0, 3, 30001} {
				fill := func(n int, f func(int) int) []int {
					s := make([]int, n)
					for i := range s {
						s[i] = f(i)
					}
					return s
				}
				check := func(name string, err error, got, want []int) {
					if err != nil || !slices.Equal(got, want) {
						t.Fatal(name, n, err)
					}
				}
				src, dst := fill(n, func(i int) int { return i + me }), make([]int, n)
				sum := fill(n, func(i int) int { return i*ranks + ranks*(ranks-1)/2 })
				check("barrier", c.Barrier(ctx), nil, nil)
				check("allreduce", mpi.Allreduce(ctx, c, dst, src, mpi.Sum), dst, sum)
				for root := range ranks {
					clear(dst)
					if err := mpi.Reduce(ctx, c, dst, src, mpi.Sum, root); err != nil {
						t.Fatal(err)
					}
					check("bcast", mpi.Bcast(ctx, c, dst, root), dst, sum)
				}
				all := make([]int, n*ranks)
				check("allgather", mpi.Allgather(ctx, c, all, src), all, fill(n*ranks, func(i int) int { return i%n + i/n }))
				check("alltoall", mpi.Alltoall(ctx, c, all, all), all, fill(n*ranks, func(i int) int { return i%n + me }))
			}
		})
	}
}
