package examples_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// These are the manual's snippets that no other example has.

func Example_leaks() {
	ctx := context.Background()
	session, err := mpi.Open(ctx, nil)
	if err != nil {
		fmt.Println(err)
		return
	}
	world := session.World()
	mpi.Irecv(world, make([]int, 1), 0, 5)
	if err = mpi.SendValue(ctx, world, 1, 0, 7); err == nil {
		_, err = world.Probe(ctx, 0, 7)
	}
	fmt.Println(errors.Join(err, session.Close(ctx)))
	// Output:
	// mpi: rank 0: finalize on world: leaked recv request from rank 0 tag 5 on world
	// leaked message from rank 0 tag 7 on world
}

func Example_collectives() {
	mpitest.Main(2, func(ctx context.Context, c *mpi.Comm) error {
		grad, hostname := []float64{1, 2}, []string{"ash", "birch"}[c.Rank()]
		if err := mpi.Allreduce(ctx, c, grad, grad, mpi.Sum); err != nil { // in place
			return err
		}
		var names mpi.Parts[byte] // any length from each rank
		if err := mpi.Allgatherv(ctx, c, &names, []byte(hostname)); err != nil {
			return err
		}
		for rank, name := range names.All() {
			fmt.Println(rank, string(name))
		}
		fmt.Println(grad)
		return nil
	})
	// Unordered output:
	// 0 ash
	// 0 ash
	// 1 birch
	// 1 birch
	// [2 4]
	// [2 4]
}

func Example_column() {
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		const n = 4
		a, peer := []float64{3: 1, 7: 2, 11: 3, 15: 4}, 1-world.Rank()
		win, err := mpi.AllocWin[float64](ctx, world, n*n)
		if err != nil {
			return err
		}
		if err := win.Fence(ctx); err != nil {
			return err
		}
		// Column 3 of a local n x n matrix goes to column 0 of the peer's.
		err = win.PutView(ctx, mpi.Strided(a[3:], n, 1, n), peer, 0, mpi.StridedPattern[float64](n, 1, n))
		err = errors.Join(err, win.Fence(ctx))
		if world.Rank() == 0 {
			fmt.Println(win.Local())
		}
		return errors.Join(err, win.Free(ctx))
	})
	// Output: [1 0 0 0 2 0 0 0 3 0 0 0 4 0 0 0]
}

func Example_tiles() {
	name := fmt.Sprint(os.TempDir(), "/tiles-", os.Getpid())
	defer os.Remove(name)
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		const n, top, rows, cols = 2, 0, 2, 1
		left := world.Rank()
		tile := []float64{float64(left), float64(left + n)}
		f, err := mpi.OpenFile[float64](ctx, world, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
		if err != nil {
			return err
		}
		// This rank's tile of an n x n array.
		err = f.SetView(ctx, 0, mpi.SubarrayPattern[float64]([]int{n, n}, []int{top, left}, []int{rows, cols}))
		if err == nil {
			_, err = f.WriteAll(ctx, tile)
		}
		return errors.Join(err, f.Close(ctx))
	})
	var array [4]float64
	data, err := os.ReadFile(name)
	if err == nil {
		_, err = binary.Decode(data, binary.NativeEndian, &array)
	}
	fmt.Println(array, err)
	// Output: [0 1 2 3] <nil>
}
