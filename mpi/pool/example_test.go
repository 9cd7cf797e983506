package pool_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/pool"
)

func Example() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		shout := func(_ context.Context, word string) (string, error) { return strings.ToUpper(word), nil }
		return pool.Run(ctx, world, shout, func(p *pool.Pool[string, string]) error {
			for loud, err := range p.Map(ctx, slices.Values([]string{"one", "two"})) {
				if err != nil {
					return err
				}
				fmt.Println(loud)
			}
			return nil
		})
	})
	// Output:
	// ONE
	// TWO
}
