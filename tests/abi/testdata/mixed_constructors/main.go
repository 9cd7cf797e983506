// Every constructor, on four ranks. ../mixed_constructors.c makes the same calls in C.
package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/tests/abi/testdata/check"
)

var (
	ctx   context.Context
	world *mpi.Comm
	rank  int
)

// use checks this rank's place in c, and that the ranks at the other end add up to sum in the world.
func use(c *mpi.Comm, place, sum int) {
	check.That(c.Rank() == place && check.Value(mpi.AllreduceValue(ctx, c, int32(rank), mpi.Sum)) == int32(sum))
	if !c.IsInter() {
		from, before := []int32{-1}, (place+c.Size()-1)%c.Size()
		check.Value(mpi.Sendrecv(ctx, c, []int32{int32(place)}, (place+1)%c.Size(), from, before, 0))
		check.That(int(from[0]) == before)
	}
}

func useNeighbors(c *mpi.Comm, t mpi.Topology, sources ...int) {
	use(c, rank, 6)
	got := make([]int32, len(sources))
	check.OK(mpi.NeighborAllgather(ctx, t, got, []int32{int32(rank)}))
	check.That(slices.EqualFunc(got, sources, func(a int32, b int) bool { return int(a) == b }))
}

func intracommunicators() {
	use(check.Value(world.Dup(ctx)), rank, 6)
	use(check.Value(world.Dup(ctx)), rank, 6) // MPI_Comm_idup in C
	use(check.Value(world.Split(ctx, rank/2, -rank)), 1-rank%2, 1+rank/2*4)
	use(check.Value(world.SplitNode(ctx)), rank, 6)
	three := check.Value(world.Group().Include(3, 2, 1))
	c := check.Value(world.Create(ctx, three))
	check.That((c == nil) == (rank == 0))
	if rank > 0 {
		use(c, 3-rank, 6)
		use(check.Value(world.CreateGroup(ctx, three, 5)), 3-rank, 6)
	}
	use(check.Value(world.Session().Comm(ctx, mpi.PsetWorld, "library")), rank, 6)
}

func topologies() {
	before, after := (rank+3)%4, (rank+1)%4
	grid := check.Value(world.Cart(ctx, mpi.Dim{Periodic: true}, mpi.Dim{Periodic: true}))
	useNeighbors(grid.Comm, grid, rank^2, rank^2, rank^1, rank^1)
	use(check.Value(grid.Sub(ctx, false, true)).Comm, rank%2, 1+rank/2*4)
	grid = check.Value(grid.Dup(ctx))
	useNeighbors(grid.Comm, grid, rank^2, rank^2, rank^1, rank^1)
	line := check.Value(world.Cart(ctx, mpi.Dim{Size: 3}))
	check.That((line == nil) == (rank == 3))
	if rank < 3 {
		use(line.Comm, rank, 3)
	}
	g := check.Value(world.Graph(ctx, [][]int{{3, 1}, {0, 2}, {1, 3}, {2, 0}}))
	useNeighbors(g.Comm, g, before, after)
	g = check.Value(world.AdjacentGraph(ctx, []int{before}, []int{after}))
	useNeighbors(g.Comm, g, before)
	g = check.Value(world.DistGraph(ctx, []mpi.Edge{{From: (rank + 2) % 4, To: before, Weight: 10 + before}}))
	useNeighbors(g.Comm, g, before)
	in, out := g.Edges()
	check.That(out[0].To == after && in[0].Weight == 10+rank && out[0].Weight == 10+after)

	// Ranks that disagree all learn so, and the communicator stays usable.
	_, err := world.Cart(ctx, mpi.Dim{Periodic: rank == 1})
	check.That(errors.Is(err, mpi.ErrMismatch))
	_, err = world.AdjacentGraph(ctx, nil, []int{after})
	check.That(errors.Is(err, mpi.ErrMismatch))
}

func intercommunicators() {
	low, others := rank < 2, 5-rank/2*4
	half := check.Value(world.Split(ctx, 1-rank/2, 0))
	inter := check.Value(half.Intercomm(ctx, rank/2, world, 3-rank/2*3, 9))
	use(inter, rank%2, others)
	use(check.Value(inter.Dup(ctx)), rank%2, others)
	use(check.Value(inter.Split(ctx, rank%2, 0)), 0, rank^2)
	if c := check.Value(inter.Create(ctx, check.Value(inter.Group().Include(1)))); c != nil {
		use(c, 0, rank^2)
	}
	use(check.Value(inter.Merge(ctx, low)), rank^2, 6)

	const maxPortName = 1024
	var listener *mpi.Listener
	port := make([]byte, maxPortName)
	if low {
		listener = check.Value(half.Listen(ctx, 0))
		copy(port, listener.Port())
	}
	check.OK(mpi.Bcast(ctx, world, port, 1))
	if low {
		inter = check.Value(listener.Accept(ctx))
	} else {
		inter = check.Value(half.Connect(ctx, 1, mpi.Port(text(port))))
	}
	use(inter, rank%2, others)
	check.OK(inter.Disconnect(ctx))
}

func text(padded []byte) string { return string(bytes.TrimRight(padded, "\x00")) }

// The children are one of each language, which the first two ranks run.
func spawn() {
	const size = 4096
	own, programs := make([]byte, size), make([]byte, 4*size)
	copy(own, os.Args[0])
	check.OK(mpi.Allgather(ctx, world, programs, own))
	inter := check.Value(world.Spawn(ctx, 0, mpi.Cmd{Path: text(programs[:size]), N: 1}, mpi.Cmd{Path: text(programs[size : 2*size]), N: 1}))
	use(inter, rank, 1)
	mergeAndLeave(inter, false, rank)
}

func mergeAndLeave(inter *mpi.Comm, high bool, place int) {
	c := check.Value(inter.Merge(ctx, high))
	use(c, place, 7)
	check.OK(c.Close())
	check.OK(inter.Disconnect(ctx))
}

func main() {
	check.Main(func(background context.Context, c *mpi.Comm) {
		ctx, world, rank = background, c, c.Rank()
		if parent := world.Session().Parent(); parent != nil {
			use(world, rank, 1)
			use(parent, rank, 6)
			mergeAndLeave(parent, true, 4+rank)
			return
		}
		intracommunicators()
		topologies()
		intercommunicators()
		spawn()
	})
}
