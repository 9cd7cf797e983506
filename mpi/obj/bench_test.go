package obj_test

import (
	"context"
	"slices"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/obj"
)

type sample struct {
	Label  string
	Values []float64
}

var sampleCounts = []int{1, 1000, 10000}

func samples(n int) []sample { return slices.Repeat([]sample{{"label", []float64{1.5, 2.5, 3.5}}}, n) }

func exchange[T any](b *testing.B, value func(n int) T) {
	testkit.Steps(b, 2, sampleCounts, func(c *mpi.Comm, n int) (testkit.Step, error) {
		ctx, v := b.Context(), value(n)
		return func() error {
			_, _, err := obj.Sendrecv(ctx, c, v, 1-c.Rank(), 1-c.Rank(), 0)
			return err
		}, nil
	})
}

func BenchmarkExchangeOfStructs(b *testing.B) { exchange(b, samples) }

func BenchmarkExchangeOfInterfaces(b *testing.B) {
	exchange(b, func(n int) []any { return slices.Repeat([]any{map[string]any{"n": 1, "s": "text"}}, n) })
}

func BenchmarkBcast(b *testing.B) {
	testkit.Steps(b, 2, sampleCounts, func(c *mpi.Comm, n int) (testkit.Step, error) {
		ctx, v := b.Context(), samples(n)
		return func() error {
			_, err := obj.Bcast(ctx, c, v, 0)
			return err
		}, nil
	})
}

func BenchmarkAlltoall(b *testing.B) {
	testkit.Steps(b, 2, sampleCounts, func(c *mpi.Comm, n int) (testkit.Step, error) {
		ctx, v := b.Context(), [][]sample{samples(n), samples(n)}
		return func() error {
			_, err := obj.Alltoall(ctx, c, v)
			return err
		}, nil
	})
}

func BenchmarkReductions(b *testing.B) {
	type reduction = func(context.Context, *mpi.Comm, []sample, func(a, b []sample) []sample) ([]sample, error)
	for name, reduce := range map[string]reduction{"allreduce": obj.Allreduce[[]sample], "scan": obj.Scan[[]sample]} {
		b.Run(name, func(b *testing.B) {
			testkit.Steps(b, 2, sampleCounts, func(c *mpi.Comm, n int) (testkit.Step, error) {
				ctx, v := b.Context(), samples(n)
				return func() error {
					_, err := reduce(ctx, c, v, func(lower, _ []sample) []sample { return lower })
					return err
				}, nil
			})
		})
	}
}
