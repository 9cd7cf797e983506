package mpi_test

import (
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestEverySizeCrossesBetweenEveryPair(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			for _, n := range []int{0, 1, 32, 33, 4096, 8193, 16384, 16385, 65536, 65537, 1<<20 + 1, 3 << 20} {
				out, in := make([]byte, n), make([]byte, n)
				for i := range out {
					out[i] = byte(i*7 + i>>8 + c.Rank())
				}
				for shift := range ranks {
					from := (c.Rank() + ranks - shift) % ranks
					st, err := mpi.Sendrecv(t.Context(), c, out, (c.Rank()+shift)%ranks, in, from, 3)
					if want := (mpi.Status{Source: from, Tag: 3, Count: n, Bytes: n}); err != nil || st != want {
						t.Fatalf("got %+v, %v; want %+v", st, err, want)
					}
					for i := range in {
						if in[i] != byte(i*7+i>>8+from) {
							t.Fatalf("byte %d of %d from rank %d is wrong", i, n, from)
						}
					}
				}
			}
		})
	}
}
