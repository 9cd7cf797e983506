package mpi

import (
	"cmp"
	"context"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/mem"
)

// A Dim is one dimension of a grid of processes.
type Dim struct {
	Size     int // 0 lets the runtime choose
	Periodic bool
}

// A Cart is a communicator whose ranks form a grid, with the last coordinate varying fastest.
//
// A rank outside the grid gets nil. Cart's own methods and the neighbourhood collectives take
// that as a grid of no ranks, and fail with [ErrArg] if they can fail. It has no Comm to use.
type Cart struct {
	*Comm
	topology topo.Topology
}

// An Edge leads from one rank to another, or to itself. Two ranks may have several.
type Edge struct {
	From, To int
	Weight   int // for the program's own use; not negative
}

// A Graph is a communicator in which each rank has sources that it hears from, and
// destinations that it talks to. Ranks keep their numbers. A nil one is like a nil [Cart].
type Graph struct {
	*Comm
	topology topo.Topology
}

// Lists of these are passed to the runtime as they are. The conversions prove that the layouts are equal.
var _, _, _ = topo.Dim(Dim{}), topo.Edge(Edge{}), construct.Range(Range{})

// A topoComm is a Cart or a Graph.
type topoComm Cart

// noTopology is what a nil one stands for. It has no communicator, and is never changed.
var noTopology topoComm

func (c *Cart) orNone() *topoComm  { return cmp.Or((*topoComm)(c), &noTopology) }
func (g *Graph) orNone() *topoComm { return cmp.Or((*topoComm)(g), &noTopology) }

func (t *topoComm) rank() int {
	if t.Comm == nil {
		return Undefined
	}
	return t.Rank()
}

func (t *topoComm) size() int {
	if t.Comm == nil {
		return 0
	}
	return t.Size()
}

// Rank is [Comm.Rank], or [Undefined] outside the grid.
func (c *Cart) Rank() int { return c.orNone().rank() }

// Size is [Comm.Size], or 0 outside the grid.
func (c *Cart) Size() int { return c.orNone().size() }

// ChooseDims returns sizes with its zeros replaced by numbers as close together as they can
// be, largest first, so that the product is n (MPI_Dims_create).
func ChooseDims(n int, sizes ...int) ([]int, error) {
	chosen := slices.Clone(sizes)
	if err := topo.ChooseDims(n, chosen); err != nil {
		return nil, noComm.fail("dims", err)
	}
	return chosen, nil
}

// Cart returns a new communicator in the shape of a grid. It is collective, and ranks keep
// their numbers (MPI_Cart_create). Sizes of 0 are chosen as by [ChooseDims], so that the grid
// has all the ranks. If every size is given and the grid is smaller, the last ranks get nil.
func (c *Comm) Cart(ctx context.Context, dims ...Dim) (*Cart, error) {
	return newTopology[Cart](ctx, c, "cart", true, func() (*topo.Topology, error) {
		grid := topo.Grid(slices.Clone(mem.Cast[topo.Dim](dims)))
		if sizes := grid.Sizes(); slices.Contains(sizes, 0) {
			if err := topo.ChooseDims(c.Size(), sizes); err != nil {
				return nil, err
			}
			for i := range grid {
				grid[i].Size = sizes[i]
			}
		}
		return topo.NewCart(c.comm, grid)
	})
}

// newTopology makes the communicator of a topology, for which describe calls one of the New functions
// of package topo. If all ranks pass the same description, what is wrong with it is wrong on all of
// them, and need not revoke c. Nor need anything on an intercommunicator, which all ranks refuse.
func newTopology[Result Cart | Graph](
	ctx context.Context, c *Comm, op string, sameOnAll bool, describe func() (*topo.Topology, error),
) (*Result, error) {
	var t *topo.Topology
	made, err := c.derive(op, func() (*ch4.Comm, error) {
		var invalid error
		if t, invalid = describe(); invalid == nil {
			return t.Create(ctx, c.coll, op)
		}
		if !sameOnAll && !c.IsInter() {
			return nil, c.revokeFor(op, invalid)
		}
		_, err := topo.Invalid().Create(ctx, c.coll, op)
		return nil, cmp.Or(err, invalid)
	})
	if made == nil {
		return nil, err
	}
	return &Result{made, *t}, nil
}

func dupTopology[Result Cart | Graph](ctx context.Context, t *topoComm) (*Result, error) {
	made, err := t.Dup(ctx)
	if err != nil {
		return nil, err
	}
	return &Result{made, t.topology}, nil
}

// Dims returns the grid's dimensions (MPI_Cart_get).
func (c *Cart) Dims() []Dim {
	return append([]Dim{}, mem.Cast[Dim](c.orNone().topology.Grid)...)
}

// Coords returns this rank's place in the grid.
func (c *Cart) Coords() []int {
	coords, _ := c.CoordsOf(c.Rank()) // nil outside the grid
	return coords
}

// CoordsOf returns any rank's place in the grid (MPI_Cart_coords).
func (c *Cart) CoordsOf(rank int) ([]int, error) {
	if c.orNone().Comm == nil {
		return nil, noComm.fail("coords", errNilComm)
	}
	coords, err := c.topology.Grid.Coords([]int{}, rank)
	return coords, c.fail("coords", err)
}

// RankAt returns the rank at a place, which wraps in periodic dimensions (MPI_Cart_rank).
func (c *Cart) RankAt(coords ...int) (int, error) {
	if c.orNone().Comm == nil {
		return Undefined, noComm.fail("rank", errNilComm)
	}
	rank, err := c.topology.Grid.Rank(coords)
	return rank, c.fail("rank", err)
}

// Shift returns whom to receive from and whom to send to, when all ranks pass data so many
// places along a dimension (MPI_Cart_shift). Beyond an edge that is [ProcNull]. For a
// dimension that the grid lacks, both are [Undefined], and a transfer with them is [ErrRank].
func (c *Cart) Shift(dim, by int) (src, dest int) {
	src, dest, err := c.orNone().topology.Grid.Shift(c.Rank(), dim, by)
	if err != nil {
		return Undefined, Undefined
	}
	return src, dest
}

// Sub cuts the grid into grids of the dimensions for which keep is true, and returns the
// one with this rank. It is collective (MPI_Cart_sub).
func (c *Cart) Sub(ctx context.Context, keep ...bool) (*Cart, error) {
	return newTopology[Cart](ctx, c.orNone().Comm, "sub", true, func() (*topo.Topology, error) {
		return topo.NewSub(c.comm, c.topology.Grid, keep)
	})
}

// Dup is [Comm.Dup], and keeps the topology.
func (c *Cart) Dup(ctx context.Context) (*Cart, error) {
	return dupTopology[Cart](ctx, c.orNone())
}

// Close is [Comm.Close]. It may be called on the nil that a rank outside the grid gets.
func (c *Cart) Close() error { return c.orNone().Close() }

// Rank is [Comm.Rank], or [Undefined] outside the graph.
func (g *Graph) Rank() int { return g.orNone().rank() }

// Size is [Comm.Size], or 0 outside the graph.
func (g *Graph) Size() int { return g.orNone().size() }

// Graph returns a new communicator in which rank i has edges to dests[i]. It is collective,
// every rank passes the whole graph, and those that it lacks get nil (MPI_Graph_create).
// If a rank's sources are the same as its destinations, they are in that order too;
// otherwise they are in rank order.
func (c *Comm) Graph(ctx context.Context, dests [][]int) (*Graph, error) {
	return newTopology[Graph](ctx, c, "graph", true, func() (*topo.Topology, error) {
		return topo.NewGraph(c.comm, dests)
	})
}

// AdjacentGraph returns a new communicator in which this rank has the given neighbours, in
// that order. It is collective (MPI_Dist_graph_create_adjacent). An edge that only one of
// its ends lists is [ErrMismatch] on every rank.
func (c *Comm) AdjacentGraph(ctx context.Context, sources, dests []int) (*Graph, error) {
	return newTopology[Graph](ctx, c, "graph", false, func() (*topo.Topology, error) {
		return topo.NewAdjacent(c.comm, slices.Clone(sources), slices.Clone(dests), nil, nil, true)
	})
}

// DistGraph returns a new communicator with all the edges that any rank passes, whether or
// not they touch that rank. It is collective (MPI_Dist_graph_create). Neighbours are in the
// order of the ranks that passed them, and then in the order passed.
func (c *Comm) DistGraph(ctx context.Context, edges []Edge) (*Graph, error) {
	return newTopology[Graph](ctx, c, "graph", false, func() (*topo.Topology, error) {
		return topo.NewDistGraph(c.comm, mem.Cast[topo.Edge](edges))
	})
}

// Edges returns those that end at this rank and those that start there, with their weights,
// in the order of its sources and destinations (MPI_Dist_graph_neighbors).
func (g *Graph) Edges() (in, out []Edge) {
	from, to := g.orNone().topology.Edges(g.Rank())
	return mem.Cast[Edge](from), mem.Cast[Edge](to)
}

// Dup is [Comm.Dup], and keeps the topology.
func (g *Graph) Dup(ctx context.Context) (*Graph, error) {
	return dupTopology[Graph](ctx, g.orNone())
}

// Close is [Comm.Close]. It may be called on the nil that a rank outside the graph gets.
func (g *Graph) Close() error { return g.orNone().Close() }
