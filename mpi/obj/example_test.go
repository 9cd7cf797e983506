package obj_test

import (
	"context"
	"fmt"
	"maps"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/obj"
)

func ExampleBcast() {
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		type settings struct {
			Inputs []string
			Limits map[string]float64
		}
		var s settings
		if world.Rank() == 0 {
			s = settings{[]string{"a.dat", "b.dat"}, map[string]float64{"step": 0.1}}
		}
		s, err := obj.Bcast(ctx, world, s, 0)
		if world.Rank() == 1 {
			fmt.Println(s)
		}
		return err
	})
	// Output: {[a.dat b.dat] map[step:0.1]}
}

func ExampleReduce() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		mine := map[string]int{fmt.Sprint("shard", world.Rank()): 10 * world.Rank()}
		all, err := obj.Reduce(ctx, world, mine, func(a, b map[string]int) map[string]int {
			maps.Copy(a, b)
			return a
		}, 0)
		if world.Rank() == 0 {
			fmt.Println(all)
		}
		return err
	})
	// Output: map[shard0:0 shard1:10 shard2:20]
}
