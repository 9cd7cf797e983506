// Hello greets from every rank, and adds up their numbers.
//
//	mpiexec -n 4 hello
package main

import (
	"context"
	"fmt"

	"github.com/methane/methane/mpi"
)

func main() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		sum, err := mpi.AllreduceValue(ctx, world, world.Rank(), mpi.Sum)
		if err != nil {
			return err
		}
		fmt.Printf("hello from rank %d of %d on %s; the ranks add up to %d\n",
			world.Rank(), world.Size(), mpi.ProcessorName(), sum)
		return nil
	})
}
