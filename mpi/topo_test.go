package mpi_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestAGridHasCoordinatesShiftsAndSubgrids(t *testing.T) {
	mpitest.Run(t, 6, func(t testing.TB, c *mpi.Comm) {
		ctx, cart := t.Context(), valid[*mpi.Cart](t)
		grid := cart(cart(c.Cart(ctx, mpi.Dim{Periodic: true}, mpi.Dim{})).Dup(ctx))
		row, col := c.Rank()/2, c.Rank()%2
		if !slices.Equal(grid.Dims(), []mpi.Dim{{Size: 3, Periodic: true}, {Size: 2}}) || !slices.Equal(grid.Coords(), []int{row, col}) {
			t.Fatalf("at %v in %v", grid.Coords(), grid.Dims())
		}
		up, down := grid.Shift(0, 1)
		sides := [][]int{{mpi.ProcNull, c.Rank() + 1}, {c.Rank() - 1, mpi.ProcNull}}[col]
		if up != (c.Rank()+4)%6 || down != valid[int](t)(grid.RankAt(row+1, col)) || !slices.Equal(grid.Sources(), append([]int{up, down}, sides...)) {
			t.Errorf("the neighbours are %d, %d and %v", up, down, grid.Sources())
		}
		column := cart(grid.Sub(ctx, true, false))
		if sum := valid[int](t)(mpi.AllreduceValue(ctx, column.Comm, c.Rank(), mpi.Sum)); sum != 6+3*col || column.Rank() != row || !column.Dims()[0].Periodic {
			t.Errorf("rank %d of a column %v that sums to %d", column.Rank(), column.Dims(), sum)
		}
		if point := cart(grid.Sub(ctx, false, false)); point.Size() != 1 || len(point.Dims()) != 0 {
			t.Errorf("a grid of no dimensions has %d ranks", point.Size())
		}
		small := cart(c.Cart(ctx, mpi.Dim{Size: 2}, mpi.Dim{Size: 2}))
		if (small == nil) != (c.Rank() >= 4) || small.Close() != nil {
			t.Errorf("a grid of four gave %v", small)
		}

		_, nowhere := grid.Shift(2, 1)
		wantError(t, mpi.SendValue(ctx, grid.Comm, 0, nowhere, 0), mpi.ErrRank)
		wantError(t, second(grid.RankAt(0, 2)), mpi.ErrArg)
		wantError(t, second(grid.CoordsOf(6)), mpi.ErrRank)
		wantError(t, second(grid.Sub(ctx, true)), mpi.ErrArg)
		wantError(t, second(c.Cart(ctx, mpi.Dim{Size: 4}, mpi.Dim{})), mpi.ErrArg, "6 processes")
		wantError(t, second(c.Cart(ctx, mpi.Dim{Size: 7})), mpi.ErrArg)
		wantError(t, second(c.Cart(ctx, mpi.Dim{Periodic: c.Rank() == 3})), mpi.ErrMismatch)
		noError(t, c.Barrier(ctx))
	})
}

func TestEveryWayToDescribeAGraphGivesTheSameOne(t *testing.T) {
	dests := [][]int{{1, 2, 1}, {1}, {3, 0}, {2}}
	sources := [][]int{{2}, {0, 0, 1}, {3, 0}, {2}}
	mpitest.Run(t, 4, func(t testing.TB, c *mpi.Comm) {
		ctx, graph, me := t.Context(), valid[*mpi.Graph](t), c.Rank()
		var edges []mpi.Edge // those of another rank
		for i, to := range dests[3-me] {
			edges = append(edges, mpi.Edge{From: 3 - me, To: to, Weight: i})
		}
		dist := graph(graph(c.DistGraph(ctx, edges)).Dup(ctx))
		for i, g := range []*mpi.Graph{graph(c.Graph(ctx, dests)), graph(c.AdjacentGraph(ctx, sources[me], dests[me]))} {
			if !slices.Equal(g.Sources(), sources[me]) || !slices.Equal(g.Dests(), dests[me]) {
				t.Errorf("graph %d: from %v, to %v", i, g.Sources(), g.Dests())
			}
		}
		in, _ := dist.Edges()
		edge := func(from, weight int) mpi.Edge { return mpi.Edge{From: from, To: me, Weight: weight} }
		want := [][]mpi.Edge{{edge(2, 1)}, {edge(1, 0), edge(0, 0), edge(0, 2)}, {edge(3, 0), edge(0, 1)}, {edge(2, 0)}}[me]
		if !slices.Equal(in, want) || !slices.Equal(dist.Dests(), dests[me]) {
			t.Errorf("the distributed graph: from %v, to %v", in, dist.Dests())
		}
		if pair := graph(c.Graph(ctx, [][]int{{1}, {0}})); (pair == nil) != (me >= 2) {
			t.Errorf("a graph of two gave %v", pair)
		}

		wantError(t, second(c.Graph(ctx, [][]int{{2}, {0}})), mpi.ErrRank)
		wantError(t, second(c.AdjacentGraph(ctx, nil, dests[me])), mpi.ErrMismatch)
		if _, err := dist.DistGraph(ctx, []mpi.Edge{{To: 4 * (me / 3)}}); !errors.Is(err, mpi.ErrRank) && !errors.Is(err, mpi.ErrRevoked) {
			t.Errorf("an edge to nowhere gave %v", err)
		}
	})
}

func TestANilTopologyHasNoRanks(t *testing.T) {
	ctx, grid, graph := t.Context(), (*mpi.Cart)(nil), (*mpi.Graph)(nil)
	in, out := graph.Edges()
	src, dest := grid.Shift(0, 1)
	if len(grid.Dims())+len(in)+len(out)+grid.Size()+graph.Size() != 0 ||
		len(slices.Concat(grid.Coords(), grid.Sources(), grid.Dests(), graph.Sources(), graph.Dests())) != 0 ||
		[...]int{src, dest, grid.Rank(), graph.Rank()} != [...]int{mpi.Undefined, mpi.Undefined, mpi.Undefined, mpi.Undefined} {
		t.Error("it has something")
	}
	errs := []error{second(grid.CoordsOf(0)), second(grid.RankAt()), second(grid.Sub(ctx)), second(grid.Dup(ctx)), second(graph.Dup(ctx))}
	for _, none := range []mpi.Topology{grid, graph, nil, new(mpi.Cart)} {
		errs = append(errs, mpi.NeighborAlltoall[int](ctx, none, nil, nil),
			second(new(mpi.IneighborAllgather[int](none, nil, nil)).Wait(ctx)),
			second(new(mpi.NeighborAlltoallwInit(none, nil, nil).Start()).Wait(ctx)))
	}
	for _, err := range errs {
		wantError(t, err, mpi.ErrArg, "nil")
	}
	noError(t, errors.Join(grid.Close(), graph.Close()))
}

func TestAnIntercommunicatorRefusesATopologyAndStaysUsable(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, side := t.Context(), c.Rank()%2
		half := valid[*mpi.Comm](t)(c.Split(ctx, side, 0))
		inter := valid[*mpi.Comm](t)(half.Intercomm(ctx, 0, c, 1-side, 0))
		last := inter.RemoteSize() - 1 // which the smaller group lacks
		wantError(t, second(inter.Cart(ctx, mpi.Dim{Size: 2})), mpi.ErrArg, "intercommunicator")
		wantError(t, second(inter.AdjacentGraph(ctx, []int{last}, []int{last})), mpi.ErrArg, "intercommunicator")
		wantError(t, second(inter.DistGraph(ctx, []mpi.Edge{{To: last}})), mpi.ErrArg, "intercommunicator")
		noError(t, inter.Barrier(ctx))
	})
}
