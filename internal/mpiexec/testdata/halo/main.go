// Halo is the program of docs/debugging.md. Its argument is the tag that it sends.
package main

import (
	"context"
	"os"
	"strconv"

	"github.com/methane/methane/mpi"
)

func main() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		tag, err := strconv.Atoi(os.Args[1])
		if err != nil {
			return err
		}
		row, last := make([]float64, 100), world.Size()-1
		switch world.Rank() {
		case 0:
			err = mpi.Send(ctx, world, row, last, mpi.Tag(tag))
		case last:
			_, err = mpi.Recv(ctx, world, row, 0, 7)
		}
		if err != nil {
			return err
		}
		return world.Barrier(ctx)
	})
}
