package mpi_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// BenchmarkFile has two ranks whose elements alternate in the file, or lie in two halves.
func BenchmarkFile(b *testing.B) {
	type file = *mpi.File[float64]
	rewound := func(ctx context.Context, f file, err error) error {
		return errors.Join(err, second(f.SeekShared(ctx, 0, io.SeekStart)))
	}
	for _, access := range []struct {
		name string
		do   func(ctx context.Context, f file, buf []float64) error
	}{
		{"write", func(_ context.Context, f file, buf []float64) error { return second(f.WriteAt(buf, 0)) }},
		{"read", func(_ context.Context, f file, buf []float64) error { return second(f.ReadAt(buf, 0)) }},
		{"write all", func(ctx context.Context, f file, buf []float64) error { return second(f.WriteAtAll(ctx, buf, 0)) }},
		{"read all", func(ctx context.Context, f file, buf []float64) error { return second(f.ReadAtAll(ctx, buf, 0)) }},
		{"iwrite all", func(ctx context.Context, f file, buf []float64) error {
			return second(new(f.IwriteAtAll(buf, 0)).Wait(ctx))
		}},
		{"write shared", func(ctx context.Context, f file, buf []float64) error {
			return rewound(ctx, f, second(f.WriteShared(ctx, buf)))
		}},
		{"write ordered", func(ctx context.Context, f file, buf []float64) error {
			return rewound(ctx, f, second(f.WriteOrdered(ctx, buf)))
		}},
	} {
		for _, view := range []string{"alternating", "halves"} {
			b.Run(access.name+"/"+view, func(b *testing.B) {
				name := filepath.Join(b.TempDir(), "data")
				testkit.Steps(b, 2, []int{16, 1 << 16, 10 << 16}, func(c *mpi.Comm, n int) (testkit.Step, error) {
					ctx, buf, f, block := b.Context(), make([]float64, n), openFile[float64](b, c, name), 1
					if view == "halves" {
						block = n
					}
					err := f.SetView(ctx, int64(8*block*c.Rank()), mpi.StridedPattern[float64](1, block, 2*block))
					return func() error { return access.do(ctx, f, buf) }, errors.Join(err, second(f.WriteAtAll(ctx, buf, 0)))
				})
			})
		}
	}
}

func BenchmarkFileOpenAndClose(b *testing.B) {
	name := filepath.Join(b.TempDir(), "data")
	testkit.Steps(b, 2, []int{0}, func(c *mpi.Comm, _ int) (testkit.Step, error) {
		return func() error {
			f, err := mpi.OpenFile[byte](b.Context(), c, name, os.O_RDWR|os.O_CREATE, 0o600)
			return errors.Join(err, f.Close(b.Context()))
		}, nil
	})
}
