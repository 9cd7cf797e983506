// Mixed is the Go rank of a job whose other ranks are in C. It sets the number of steps in
// an integral, and prints what each worker says and what their parts add up to.
//
//	mpicc -o worker c/worker.c
//	mpiexec -n 1 mixed : -n 3 worker
package main

import (
	"context"
	"fmt"

	"github.com/methane/methane/mpi"
)

func main() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		if err := mpi.Bcast(ctx, world, []int64{1_000_000}, 0); err != nil {
			return err
		}
		for worker := 1; worker < world.Size(); worker++ {
			greeting, _, err := mpi.RecvAppend[byte](ctx, world, nil, worker, 0)
			if err != nil {
				return err
			}
			fmt.Printf("%s\n", greeting)
		}
		pi, err := mpi.AllreduceValue(ctx, world, 0.0, mpi.Sum)
		if err != nil {
			return err
		}
		fmt.Printf("pi is about %.10f\n", pi)
		return nil
	})
}
