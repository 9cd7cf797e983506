package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// In a program, mpi.Main takes the place of mpitest.Main, and "mpiexec -n 4" starts the ranks.
func Example() {
	mpitest.Main(4, func(ctx context.Context, world *mpi.Comm) error {
		sum, err := mpi.AllreduceValue(ctx, world, world.Rank(), mpi.Sum)
		if world.Rank() == 0 {
			fmt.Println(world.Size(), "ranks add up to", sum)
		}
		return err
	})
	// Output: 4 ranks add up to 6
}

func ExampleOpen() {
	ctx := context.Background()
	session, err := mpi.Open(ctx, &mpi.Config{Check: true})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer session.Close(ctx)
	fmt.Println("a world of", session.World().Size())
	// Output: a world of 1
}

func ExampleSend() {
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		type particle struct {
			Position [3]float64
			ID       int32
		}
		const tag = 7
		if world.Rank() == 0 {
			return mpi.Send(ctx, world, []particle{{ID: 1}, {ID: 2}}, 1, tag)
		}
		buf := make([]particle, 100)
		st, err := mpi.Recv(ctx, world, buf, mpi.AnySource, tag)
		fmt.Println("rank", st.Source, "sent", buf[:st.Count])
		return err
	})
	// Output: rank 0 sent [{[0 0 0] 1} {[0 0 0] 2}]
}

func ExampleRecvAppend() {
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 0 {
			return mpi.Send(ctx, world, []byte("of any length"), 1, 0)
		}
		text, _, err := mpi.RecvAppend(ctx, world, []byte("a message "), 0, 0)
		fmt.Println(string(text))
		return err
	})
	// Output: a message of any length
}

func ExampleWaitAll() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		me, n := world.Rank(), world.Size()
		out, in := []int{10 * me}, make([]int, 1)
		reqs := []mpi.Request{
			mpi.Irecv(world, in, (me+n-1)%n, 0),
			mpi.Isend(world, out, (me+1)%n, 0),
		}
		// The messages move while this rank computes.
		if err := mpi.WaitAll(ctx, reqs, nil); err != nil {
			return err
		}
		fmt.Println("rank", me, "got", in[0])
		return nil
	})
	// Unordered output:
	// rank 0 got 20
	// rank 1 got 0
	// rank 2 got 10
}

func ExampleRequest_Done() {
	mpitest.Main(1, func(_ context.Context, world *mpi.Comm) error {
		req := mpi.Irecv(world, make([]byte, 64), mpi.AnySource, mpi.AnyTag)
		select {
		case <-req.Done():
		case <-time.After(time.Millisecond):
			fmt.Println("cancelled:", req.Cancel())
		}
		return nil
	})
	// Output: cancelled: true
}

func ExampleOpError() {
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 0 {
			return mpi.Send(ctx, world, make([]float64, 4096), 1, 0)
		}
		_, err := mpi.Recv(ctx, world, make([]float64, 1024), 0, 0)
		if errors.Is(err, mpi.ErrTruncate) {
			fmt.Println(err)
		}
		return nil
	})
	// Output: mpi: rank 1: recv from rank 0 tag 0 on world: message truncated: 4096 float64 sent, room for 1024
}

func ExampleStrided() {
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		matrix := []int{
			11, 12, 13,
			21, 22, 23,
		}
		if world.Rank() == 0 {
			return world.SendView(ctx, mpi.Strided(matrix[2:], 2, 1, 3), 1, 0) // the last column
		}
		_, err := world.RecvView(ctx, mpi.Slice(matrix[:2]), 0, 0)
		fmt.Println(matrix)
		return err
	})
	// Output: [13 23 13 21 22 23]
}

func ExamplePlan() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		ring, err := world.Cart(ctx, mpi.Dim{Periodic: true})
		if err != nil {
			return err
		}
		defer ring.Close()

		cells := []int{0, ring.Rank()} // a ghost cell, and this rank's own
		left, right := ring.Shift(0, 1)
		plan := ring.NewPlan()
		defer plan.Close()
		plan.Recv(mpi.Slice(cells[:1]), left, 0)
		plan.Send(mpi.Slice(cells[1:]), right, 0)
		for range 2 {
			if err := plan.Run(ctx); err != nil {
				return err
			}
			cells[1] += cells[0]
		}
		fmt.Println("rank", ring.Rank(), "has", cells[1])
		return nil
	})
	// Unordered output:
	// rank 0 has 5
	// rank 1 has 3
	// rank 2 has 4
}

func ExampleAlloc() {
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		field, err := mpi.Alloc[float64](world.Session(), 1<<17)
		if err != nil {
			return err
		}
		defer mpi.Free(world.Session(), field) //nolint:errcheck // nothing uses it by then
		if world.Rank() == 0 {
			field[len(field)-1] = 2.5
			return mpi.Send(ctx, world, field, 1, 0)
		}
		_, err = mpi.Recv(ctx, world, field, 0, 0)
		fmt.Println(field[len(field)-1])
		return err
	})
	// Output: 2.5
}

func ExampleAllreduce() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		histogram := make([]int, 2)
		histogram[world.Rank()%2]++
		err := mpi.Allreduce(ctx, world, histogram, histogram, mpi.Sum) // in place
		if world.Rank() == 0 {
			fmt.Println(histogram)
		}
		return err
	})
	// Output: [2 1]
}

func ExampleNewOp() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		type span struct{ Low, High float64 }
		widen := mpi.NewOp(func(acc, in []span) {
			for i := range acc {
				acc[i] = span{min(acc[i].Low, in[i].Low), max(acc[i].High, in[i].High)}
			}
		}, true)
		x := float64(world.Rank())
		all, err := mpi.AllreduceValue(ctx, world, span{x, x + 0.5}, widen)
		if world.Rank() == 0 {
			fmt.Println(all)
		}
		return err
	})
	// Output: {0 2.5}
}

func ExampleGatherv() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		mine := slices.Repeat([]int{world.Rank()}, world.Rank()+1)
		var all mpi.Parts[int]
		err := mpi.Gatherv(ctx, world, &all, mine, 0)
		if world.Rank() == 0 {
			fmt.Println(all.Data, "of which rank 1 sent", all.Part(1))
		}
		return err
	})
	// Output: [0 1 1 2 2 2] of which rank 1 sent [1 1]
}

func ExampleComm_Split() {
	mpitest.Main(5, func(ctx context.Context, world *mpi.Comm) error {
		team, err := world.Split(ctx, world.Rank()%2, 0)
		if err != nil {
			return err
		}
		defer team.Close()
		if team.Rank() == 0 {
			fmt.Println(team.Name(), "has", team.Size(), "ranks")
		}
		return nil
	})
	// Unordered output:
	// world/split(0) has 3 ranks
	// world/split(1) has 2 ranks
}

func ExampleGroup() {
	mpitest.Main(4, func(ctx context.Context, world *mpi.Comm) error {
		group, err := world.Group().Exclude(0)
		if err != nil {
			return err
		}
		workers, err := world.Create(ctx, group) // nil on rank 0
		if workers == nil {
			return err
		}
		if workers.Rank() == 0 {
			fmt.Println("rank", world.Rank(), "leads", workers.Size(), "workers")
		}
		return workers.Close()
	})
	// Output: rank 1 leads 3 workers
}

func ExampleNeighborAllgather() {
	mpitest.Main(6, func(ctx context.Context, world *mpi.Comm) error {
		grid, err := world.Cart(ctx, mpi.Dim{}, mpi.Dim{Periodic: true})
		if err != nil {
			return err
		}
		defer grid.Close()
		around := []int{-1, -1, -1, -1} // above, below, left and right
		err = mpi.NeighborAllgather(ctx, grid, around, []int{grid.Rank()})
		if grid.Rank() == 0 {
			fmt.Println(grid.Dims(), around)
		}
		return err
	})
	// Output: [{3 false} {2 true}] [-1 2 1 1]
}

func ExampleComm_DistGraph() {
	mpitest.Main(4, func(ctx context.Context, world *mpi.Comm) error {
		var edges []mpi.Edge
		if me := world.Rank(); me > 0 {
			edges = append(edges, mpi.Edge{From: me, To: (me - 1) / 2})
		}
		tree, err := world.DistGraph(ctx, edges)
		if err != nil {
			return err
		}
		defer tree.Close()
		if tree.Rank() == 0 {
			fmt.Println("the root's children are", tree.Sources())
		}
		return nil
	})
	// Output: the root's children are [1 2]
}

func ExampleComm_Shrink() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		if world.Rank() == 2 {
			world.Revoke(errors.New("bad input")) // had it died instead, 2 ranks would go on
		}
		err := world.Barrier(ctx)
		if ok, err := world.Agree(ctx, err == nil); ok || err != nil {
			return err
		}
		survivors, err := world.Shrink(ctx)
		if err != nil {
			return err
		}
		defer survivors.Close()
		if survivors.Rank() == 0 {
			fmt.Println("going on with", survivors.Size(), "ranks")
		}
		return nil
	})
	// Output: going on with 3 ranks
}

func ExampleWin_FetchAndOp() {
	mpitest.Main(3, func(ctx context.Context, world *mpi.Comm) error {
		counter, err := mpi.AllocWin[int64](ctx, world, 1)
		if err != nil {
			return err
		}
		var number int64
		err = counter.WithLock(ctx, 0, false, func() (err error) {
			number, err = counter.FetchAndOp(ctx, 1, 0, 0, mpi.Sum)
			return err
		})
		fmt.Println("number", number)
		return errors.Join(err, counter.Free(ctx))
	})
	// Unordered output:
	// number 0
	// number 1
	// number 2
}

func ExampleFile_WriteAtAll() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)
	name := filepath.Join(folder, "roll")
	mpitest.Main(2, func(ctx context.Context, world *mpi.Comm) error {
		file, err := mpi.OpenFile[byte](ctx, world, name, os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		line := fmt.Appendf(nil, "rank %d\n", world.Rank())
		_, err = file.WriteAtAll(ctx, line, int64(world.Rank()*len(line)))
		return errors.Join(err, file.Close(ctx))
	})
	text, err := os.ReadFile(name)
	fmt.Printf("%q %v\n", text, err)
	// Output: "rank 0\nrank 1\n" <nil>
}
