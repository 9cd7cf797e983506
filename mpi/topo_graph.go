package mpi

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/fault"
)

// An Edge leads from one rank to another, or to itself. Two ranks may have several.
type Edge struct {
	From, To int
	Weight   int // for the program's own use; not negative
}

// A Graph is a communicator in which each rank has sources that it hears from, and
// destinations that it talks to. Ranks keep their numbers. A nil one is like a nil [Cart].
type Graph struct {
	*Comm
	in, out   []Edge
	neighbors coll.Neighbors
}

func (g *Graph) orNone() *Graph { return cmp.Or(g, &noGraph) }

// Rank is [Comm.Rank], or [Undefined] outside the graph.
func (g *Graph) Rank() int {
	rank, _ := g.orNone().place()
	return rank
}

// Size is [Comm.Size], or 0 outside the graph.
func (g *Graph) Size() int {
	_, size := g.orNone().place()
	return size
}

func newGraph(c *Comm, in, out []Edge) *Graph {
	if c == nil {
		return nil
	}
	g := &Graph{Comm: c, in: in, out: out}
	g.neighbors.Sources, g.neighbors.Dests = make([]int, 0, len(in)), make([]int, 0, len(out))
	for _, e := range in {
		g.neighbors.Sources = append(g.neighbors.Sources, e.From)
	}
	for _, e := range out {
		g.neighbors.Dests = append(g.neighbors.Dests, e.To)
	}
	return g
}

func edgesAt(rank int, sources, dests []int) (in, out []Edge) {
	in, out = slices.Grow(in, len(sources)), slices.Grow(out, len(dests))
	for _, source := range sources {
		in = append(in, Edge{From: source, To: rank})
	}
	for _, dest := range dests {
		out = append(out, Edge{From: rank, To: dest})
	}
	return in, out
}

// Graph returns a new communicator in which rank i has edges to dests[i]. It is collective,
// every rank passes the whole graph, and those that it lacks get nil (MPI_Graph_create).
// If a rank's sources are the same as its destinations, they are in that order too;
// otherwise they are in rank order.
func (c *Comm) Graph(ctx context.Context, dests [][]int) (*Graph, error) {
	if err := c.agreeOnTopology(ctx, "graph", dests); err != nil {
		return nil, err
	}
	if len(dests) > c.Size() {
		return nil, c.fail("graph", fault.Arg.Errorf("the graph has %d ranks, and the communicator %d", len(dests), c.Size()))
	}
	var sources []int
	for from, list := range dests {
		if err := topo.CheckRanks(len(dests), list...); err != nil {
			return nil, c.fail("graph", err)
		}
		for _, to := range list {
			if to == c.Rank() {
				sources = append(sources, from)
			}
		}
	}
	made, err := c.firstRanks(ctx, "graph", len(dests))
	if made == nil {
		return nil, err
	}
	mine := dests[c.Rank()]
	if slices.Equal(sources, slices.Sorted(slices.Values(mine))) {
		sources = mine
	}
	in, out := edgesAt(c.Rank(), sources, mine)
	return newGraph(made, in, out), nil
}

// AdjacentGraph returns a new communicator in which this rank has the given neighbours, in
// that order. It is collective (MPI_Dist_graph_create_adjacent). An edge that only one of
// its ends lists is [ErrMismatch] on every rank.
func (c *Comm) AdjacentGraph(ctx context.Context, sources, dests []int) (*Graph, error) {
	if err := c.canHaveTopology("graph"); err != nil {
		return nil, err
	}
	if err := topo.CheckRanks(c.Size(), slices.Concat(sources, dests)...); err != nil {
		return nil, c.spoil("graph", err)
	}
	in, out := edgesAt(c.Rank(), sources, dests)
	imbalance, err := AllreduceValue(ctx, c, digestEdges(in)-digestEdges(out), Sum)
	if err != nil {
		return nil, renamed("graph", err)
	}
	if imbalance != 0 {
		return nil, c.fail("graph", fault.Mismatch.Errorf("an edge is listed at only one of its ends"))
	}
	made, err := c.copyAs(ctx, "graph")
	return newGraph(made, in, out), err
}

// digestEdges is a hash that adds up, so that the ranks' shares can be summed in any order.
func digestEdges(edges []Edge) (sum uint64) {
	var random rand.PCG
	for _, e := range edges {
		random.Seed(uint64(e.From), uint64(e.To))
		sum += random.Uint64()
	}
	return sum
}

// DistGraph returns a new communicator with all the edges that any rank passes, whether or
// not they touch that rank. It is collective (MPI_Dist_graph_create). Neighbours are in the
// order of the ranks that passed them, and then in the order passed.
func (c *Comm) DistGraph(ctx context.Context, edges []Edge) (*Graph, error) {
	if err := c.canHaveTopology("graph"); err != nil {
		return nil, err
	}
	in, out, err := topo.Assemble(ctx, c.coll, convertEdges[topo.Edge](edges))
	if err != nil {
		return nil, c.fail("graph", err)
	}
	made, err := c.copyAs(ctx, "graph")
	return newGraph(made, convertEdges[Edge](in), convertEdges[Edge](out)), err
}

func convertEdges[To, From Edge | topo.Edge](edges []From) []To {
	converted := make([]To, len(edges))
	for i, e := range edges {
		converted[i] = To(e)
	}
	return converted
}

// Edges returns those that end at this rank and those that start there, with their weights,
// in the order of its sources and destinations (MPI_Dist_graph_neighbors).
func (g *Graph) Edges() (in, out []Edge) {
	return slices.Clone(g.orNone().in), slices.Clone(g.orNone().out)
}

// Dup is [Comm.Dup], and keeps the topology.
func (g *Graph) Dup(ctx context.Context) (*Graph, error) {
	made, err := g.orNone().Comm.Dup(ctx)
	if err != nil {
		return nil, err
	}
	return newGraph(made, g.in, g.out), nil
}

// Close is [Comm.Close]. It may be called on the nil that a rank outside the graph gets.
func (g *Graph) Close() error {
	return g.orNone().Comm.Close()
}
