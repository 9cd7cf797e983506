package mpi_test

import (
	"math/rand/v2"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

var viewElements = []int{16, 1 << 14, 10 << 14}

// viewMakers each select n of 2n elements.
func viewMakers(n int) map[string]func([]float64) mpi.View {
	index := rand.New(rand.NewPCG(1, 2)).Perm(2 * n)[:n]
	return map[string]func([]float64) mpi.View{
		"strided": func(s []float64) mpi.View { return mpi.Strided(s, n, 1, 2) },
		"subarray": func(s []float64) mpi.View {
			return mpi.Subarray(s, []int{n / 8, 16}, []int{0, 4}, []int{n / 8, 8})
		},
		"indexed": func(s []float64) mpi.View { return mpi.Indexed(s, index) },
	}
}

func BenchmarkViewExchange(b *testing.B) {
	for _, kind := range []string{"strided", "subarray", "indexed"} {
		b.Run(kind, func(b *testing.B) {
			testkit.Steps(b, 2, viewElements, func(c *mpi.Comm, n int) (testkit.Step, error) {
				ctx, view, other := b.Context(), viewMakers(n)[kind], 1-c.Rank()
				out, in := view(make([]float64, 2*n)), view(make([]float64, 2*n))
				return func() error { return second(c.SendrecvView(ctx, out, other, in, other, 0)) }, nil
			})
		})
	}
}

func BenchmarkIndexedViewConstruction(b *testing.B) {
	testkit.Steps(b, 1, viewElements, func(_ *mpi.Comm, n int) (testkit.Step, error) {
		view, buf := viewMakers(n)["indexed"], make([]float64, 2*n)
		return func() error { return view(buf).Err() }, nil
	})
}

func BenchmarkPlanOfManyTransfers(b *testing.B) {
	testkit.Steps(b, 2, []int{1, 4, 1000, 10000, 100000}, func(c *mpi.Comm, transfers int) (testkit.Step, error) {
		ctx, p := b.Context(), c.NewPlan()
		for tag := range mpi.Tag(transfers) {
			p.Send(mpi.Slice(make([]float64, 1)), 1-c.Rank(), tag)
			p.Recv(mpi.Slice(make([]float64, 1)), 1-c.Rank(), tag)
		}
		return func() error { return p.Run(ctx) }, nil
	})
}

func BenchmarkTestSome(b *testing.B) {
	testkit.Steps(b, 1, []int{4, 1000, 10000}, func(c *mpi.Comm, n int) (testkit.Step, error) {
		reqs, outcomes := make([]mpi.Request, n), make([]mpi.Outcome, n)
		return func() error {
			for i := range reqs {
				reqs[i] = mpi.Isend[int](c, nil, mpi.ProcNull, 0)
			}
			return mpi.TestSome(reqs, outcomes[:0])[n-1].Err
		}, nil
	})
}

func BenchmarkViewCopy(b *testing.B) {
	testkit.Steps(b, 1, viewElements, func(_ *mpi.Comm, n int) (testkit.Step, error) {
		dst, src := viewMakers(n)["strided"](make([]float64, 2*n)), viewMakers(n)["subarray"](make([]float64, 2*n))
		return func() error { return mpi.Copy(dst, src) }, nil
	})
}
