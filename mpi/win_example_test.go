package mpi_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// Each rank writes its square into rank 0's memory, between two fences.
func ExampleAllocWin() {
	mpitest.Main(4, func(ctx context.Context, world *mpi.Comm) error {
		win, err := mpi.AllocWin[int](ctx, world, world.Size())
		if err != nil {
			return err
		}
		me := world.Rank()
		if err := errors.Join(win.Fence(ctx), win.Put(ctx, []int{me * me}, 0, me), win.Fence(ctx)); err != nil {
			return err
		}
		if me == 0 {
			fmt.Println(win.Local())
		}
		return win.Free(ctx)
	})
	// Output: [0 1 4 9]
}
