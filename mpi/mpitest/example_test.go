package mpitest_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestEveryRankIsCounted(t *testing.T) {
	mpitest.Run(t, 4, func(t testing.TB, c *mpi.Comm) {
		if n, err := mpi.AllreduceValue(t.Context(), c, 1, mpi.Sum); err != nil || n != 4 {
			t.Errorf("got %d, %v", n, err)
		}
	})
}

func TestMainPanicsWithTheFirstError(t *testing.T) {
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, io.EOF) {
			t.Errorf("got %v", err)
		}
	}()
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 1 {
			return io.EOF
		}
		return world.Barrier(ctx)
	})
}
