package mpi

import (
	"cmp"
	"context"
	"slices"

	"github.com/methane/methane/core/topo"
	"github.com/methane/methane/internal/mem"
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
	topology topo.Topology
}

func (g *Graph) orNone() *Graph { return cmp.Or(g, &noGraph) }

// Rank is [Comm.Rank], or [Undefined] outside the graph.
func (g *Graph) Rank() int { return rankIn(g.orNone().Comm) }

// Size is [Comm.Size], or 0 outside the graph.
func (g *Graph) Size() int { return sizeOf(g.orNone().Comm) }

func (c *Comm) newGraph(ctx context.Context, sameOnAll bool, describe describer) (*Graph, error) {
	made, t, err := c.withTopology(ctx, "graph", sameOnAll, describe)
	if made == nil {
		return nil, err
	}
	return &Graph{made, *t}, nil
}

// Graph returns a new communicator in which rank i has edges to dests[i]. It is collective,
// every rank passes the whole graph, and those that it lacks get nil (MPI_Graph_create).
// If a rank's sources are the same as its destinations, they are in that order too;
// otherwise they are in rank order.
func (c *Comm) Graph(ctx context.Context, dests [][]int) (*Graph, error) {
	return c.newGraph(ctx, true, func() (*topo.Topology, error) { return topo.NewGraph(c.comm, dests) })
}

// AdjacentGraph returns a new communicator in which this rank has the given neighbours, in
// that order. It is collective (MPI_Dist_graph_create_adjacent). An edge that only one of
// its ends lists is [ErrMismatch] on every rank.
func (c *Comm) AdjacentGraph(ctx context.Context, sources, dests []int) (*Graph, error) {
	return c.newGraph(ctx, false, func() (*topo.Topology, error) {
		return topo.NewAdjacent(c.comm, slices.Clone(sources), slices.Clone(dests), nil, nil, true)
	})
}

// DistGraph returns a new communicator with all the edges that any rank passes, whether or
// not they touch that rank. It is collective (MPI_Dist_graph_create). Neighbours are in the
// order of the ranks that passed them, and then in the order passed.
func (c *Comm) DistGraph(ctx context.Context, edges []Edge) (*Graph, error) {
	return c.newGraph(ctx, false, func() (*topo.Topology, error) {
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
	made, err := g.orNone().Comm.Dup(ctx)
	if err != nil {
		return nil, err
	}
	return &Graph{made, g.topology}, nil
}

// Close is [Comm.Close]. It may be called on the nil that a rank outside the graph gets.
func (g *Graph) Close() error { return g.orNone().Comm.Close() }
