// Ring passes messages of every size up to its argument round the ranks, and checks them.
package main

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/methane/methane/mpi"
)

func main() {
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		largest, err := strconv.Atoi(os.Args[1])
		if err != nil {
			return err
		}
		rank, size := world.Rank(), world.Size()
		left := (rank + size - 1) % size
		out, in := make([]uint32, largest/4), make([]uint32, largest/4)
		for i := range out {
			out[i] = uint32(i*size + rank)
		}
		for n := 0; n <= len(out); n = max(1, 4*n) {
			if _, err := mpi.Sendrecv(ctx, world, out[:n], (rank+1)%size, in[:n], left, 0); err != nil {
				return err
			}
			for i, got := range in[:n] {
				if got != uint32(i*size+left) {
					return fmt.Errorf("element %d of %d is wrong", i, n)
				}
				in[i] = 0
			}
		}
		passed, err := mpi.AllreduceValue(ctx, world, 1, mpi.Sum)
		if rank == 0 {
			fmt.Println(passed, "ranks passed", largest, "bytes")
		}
		return err
	})
}
