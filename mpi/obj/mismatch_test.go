package obj_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/obj"
)

func TestAReductionThatMeetsAnotherCollectiveIsAMismatch(t *testing.T) {
	type call = func(context.Context, *mpi.Comm) (string, error)
	join := func(a, b string) string { return a + b }
	calls := map[string]call{
		"reduce":    func(ctx context.Context, c *mpi.Comm) (string, error) { return obj.Reduce(ctx, c, "a", join, 0) },
		"allreduce": func(ctx context.Context, c *mpi.Comm) (string, error) { return obj.Allreduce(ctx, c, "a", join) },
		"scan":      func(ctx context.Context, c *mpi.Comm) (string, error) { return obj.Scan(ctx, c, "a", join) },
		"exscan":    func(ctx context.Context, c *mpi.Comm) (string, error) { return obj.Exscan(ctx, c, "a", join) },
		"bcast":     func(ctx context.Context, c *mpi.Comm) (string, error) { return obj.Bcast(ctx, c, "a", 0) },
		"barrier":   func(ctx context.Context, c *mpi.Comm) (string, error) { return "", c.Barrier(ctx) },
	}
	for _, pair := range [][2]string{
		{"reduce", "barrier"}, {"barrier", "scan"}, {"allreduce", "bcast"}, {"reduce", "scan"}, {"scan", "exscan"},
	} {
		t.Run(pair[0]+" and "+pair[1], func(t *testing.T) {
			mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				// After the first collective, ranks on one host wait in shared memory.
				if err := c.Barrier(ctx); err != nil && !errors.Is(err, mpi.ErrMismatch) {
					t.Fatal(err)
				}
				if got, err := calls[pair[c.Rank()]](ctx, c); !errors.Is(err, mpi.ErrMismatch) {
					t.Errorf("got %q, %v", got, err)
				}
			})
		})
	}
}
