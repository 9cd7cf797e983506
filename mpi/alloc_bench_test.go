package mpi_test

import (
	"errors"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

var allocBytes = []int{64 << 10, 1 << 20, 10 << 20}

func BenchmarkRoundTripByKindOfMemory(b *testing.B) {
	for _, kind := range []string{"make", "alloc"} {
		b.Run(kind, func(b *testing.B) {
			var allocated [2][]byte
			testkit.Steps(b, 2, allocBytes, func(c *mpi.Comm, n int) (_ testkit.Step, err error) {
				ctx, buf := b.Context(), make([]byte, n)
				if kind == "alloc" {
					if err = mpi.Free(c.Session(), allocated[c.Rank()]); err == nil { // the last run's
						buf, err = mpi.Alloc[byte](c.Session(), n)
						allocated[c.Rank()] = buf
					}
				}
				return func() error {
					if c.Rank() == 0 {
						return errors.Join(mpi.Send(ctx, c, buf, 1, 0), second(mpi.Recv(ctx, c, buf, 1, 0)))
					}
					return errors.Join(second(mpi.Recv(ctx, c, buf, 0, 0)), mpi.Send(ctx, c, buf, 0, 0))
				}, err
			})
		})
	}
}

func BenchmarkAllocAndFree(b *testing.B) {
	testkit.Steps(b, 1, allocBytes, func(c *mpi.Comm, n int) (testkit.Step, error) {
		return func() error {
			buf, err := mpi.Alloc[byte](c.Session(), n)
			return errors.Join(err, mpi.Free(c.Session(), buf))
		}, nil
	})
}
