package mpitest

import (
	"context"
	"errors"
	"sync"

	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/mpi"
)

// Main stands in for "mpiexec -n n" and [mpi.Main] in an Example function, which has no
// testing.T. It calls f on n ranks that are goroutines, and panics with the first error.
func Main(n int, f func(ctx context.Context, world *mpi.Comm) error) {
	limited, release := context.WithTimeoutCause(context.Background(), Timeout, errTimeout)
	defer release()
	ctx, stop := context.WithCancelCause(limited)
	defer stop(nil)
	var ranks sync.WaitGroup
	for _, job := range pmi.Local(n) {
		ranks.Go(func() {
			s, err := mpi.Open(session.WithFixture(ctx, session.Fixture{Job: job}), nil)
			if err == nil {
				if err = f(ctx, s.World()); err != nil {
					stop(err) // before the others hear that this rank has left
				}
				err = errors.Join(err, s.Close(ctx))
			}
			if err != nil {
				stop(err)
			}
		})
	}
	ranks.Wait()
	if ctx.Err() != nil {
		panic(context.Cause(ctx))
	}
}
