package mpi

import (
	"context"
	"slices"

	"github.com/methane/methane/core/coll"
)

// A Topology is a [*Cart] or a [*Graph].
//
// Its neighbourhood collectives are collective over all its ranks, but move data only along
// edges. Blocks are in the order of its Sources and Dests, and one for [ProcNull] is left
// alone. In a grid, what is sent to the rank after arrives there as the block from the rank
// before, even where a short periodic dimension makes those the same rank.
type Topology interface {
	Sources() []int
	Dests() []int
	// parts returns a nil communicator if the topology is nil.
	parts() (*Comm, *coll.Neighbors)
}

// Sources returns the ranks that this one hears from in a neighbourhood collective: the one
// before and the one after, or [ProcNull], for each dimension in turn.
func (c *Cart) Sources() []int { return slices.Clone(c.orNone().topology.Neighbors.Sources) }

// Dests returns the ranks that this one talks to, which are its sources.
func (c *Cart) Dests() []int { return c.Sources() }

// Sources returns the ranks that this one hears from in a neighbourhood collective.
func (g *Graph) Sources() []int { return slices.Clone(g.orNone().topology.Neighbors.Sources) }

// Dests returns the ranks that this one talks to.
func (g *Graph) Dests() []int { return slices.Clone(g.orNone().topology.Neighbors.Dests) }

func (c *Cart) parts() (*Comm, *coll.Neighbors) {
	return c.orNone().Comm, &c.orNone().topology.Neighbors
}
func (g *Graph) parts() (*Comm, *coll.Neighbors) {
	return g.orNone().Comm, &g.orNone().topology.Neighbors
}

// along gives a collective its neighbours, and returns its communicator.
func along(t Topology, a *coll.Args) (c *Comm) {
	if t != nil {
		c, a.Neighbors = t.parts()
	}
	return c
}

func doAlong(ctx context.Context, t Topology, a *coll.Args) error {
	return along(t, a).doCollective(ctx, a)
}

func beginAlong(t Topology, a *coll.Args) Request { return along(t, a).begin(a) }

func persistAlong(t Topology, a *coll.Args) Collective { return along(t, a).persist(a) }

// NeighborAllgather sends src to every destination, and puts a block from each source in dst
// (MPI_Neighbor_allgather).
func NeighborAllgather[T any](ctx context.Context, t Topology, dst, src []T) error {
	return doAlong(ctx, t, withBuffers(&coll.Args{Kind: coll.NeighborAllgather}, dst, src))
}

// NeighborAlltoall sends each destination its own block of src, and puts a block from each
// source in dst (MPI_Neighbor_alltoall).
func NeighborAlltoall[T any](ctx context.Context, t Topology, dst, src []T) error {
	return doAlong(ctx, t, withBuffers(&coll.Args{Kind: coll.NeighborAlltoall}, dst, src))
}

// NeighborAllgatherv is a [NeighborAllgather] of any lengths, which it learns from the
// senders. Part i of dst comes from source i (MPI_Neighbor_allgatherv).
func NeighborAllgatherv[T any](ctx context.Context, t Topology, dst *Parts[T], src []T) error {
	return doAlong(ctx, t, withParts(withBuffers(&coll.Args{Kind: coll.NeighborAllgatherv}, nil, src), dst))
}

// NeighborAlltoallv is a [NeighborAlltoall] of any lengths, which it learns from the senders
// (MPI_Neighbor_alltoallv).
func NeighborAlltoallv[T any](ctx context.Context, t Topology, dst *Parts[T], src [][]T) error {
	return doAlong(ctx, t, withParts(withBlocks(&coll.Args{Kind: coll.NeighborAlltoallv}, nil, nil, nil, src), dst))
}

// NeighborAllgathervInto is to [NeighborAllgatherv] as [GathervInto] is to [Gatherv].
func NeighborAllgathervInto[T any](ctx context.Context, t Topology, dst [][]T, src []T) error {
	return doAlong(ctx, t, withBlocks(&coll.Args{Kind: coll.NeighborAllgatherv}, nil, src, dst, nil))
}

// NeighborAlltoallvInto is to [NeighborAlltoallv] as [GathervInto] is to [Gatherv].
func NeighborAlltoallvInto[T any](ctx context.Context, t Topology, dst, src [][]T) error {
	return doAlong(ctx, t, withBlocks(&coll.Args{Kind: coll.NeighborAlltoallv}, nil, nil, dst, src))
}

// NeighborAlltoallw is [NeighborAlltoallvInto] between views, whose element types may
// differ from one edge to the next (MPI_Neighbor_alltoallw).
func NeighborAlltoallw(ctx context.Context, t Topology, dst, src []View) error {
	return doAlong(ctx, t, withViews(&coll.Args{Kind: coll.NeighborAlltoallv}, dst, src))
}

// NeighborAllgatherInit describes a persistent [NeighborAllgather].
func NeighborAllgatherInit[T any](t Topology, dst, src []T) Collective {
	return persistAlong(t, withBuffers(&coll.Args{Kind: coll.NeighborAllgather}, dst, src))
}

// IneighborAllgather starts a [NeighborAllgather].
func IneighborAllgather[T any](t Topology, dst, src []T) Request {
	return beginAlong(t, withBuffers(&coll.Args{Kind: coll.NeighborAllgather}, dst, src))
}

// NeighborAlltoallInit describes a persistent [NeighborAlltoall].
func NeighborAlltoallInit[T any](t Topology, dst, src []T) Collective {
	return persistAlong(t, withBuffers(&coll.Args{Kind: coll.NeighborAlltoall}, dst, src))
}

// IneighborAlltoall starts a [NeighborAlltoall].
func IneighborAlltoall[T any](t Topology, dst, src []T) Request {
	return beginAlong(t, withBuffers(&coll.Args{Kind: coll.NeighborAlltoall}, dst, src))
}

// NeighborAllgathervIntoInit describes a persistent [NeighborAllgathervInto].
func NeighborAllgathervIntoInit[T any](t Topology, dst [][]T, src []T) Collective {
	return persistAlong(t, withBlocks(&coll.Args{Kind: coll.NeighborAllgatherv}, nil, src, dst, nil))
}

// IneighborAllgathervInto starts a [NeighborAllgathervInto].
func IneighborAllgathervInto[T any](t Topology, dst [][]T, src []T) Request {
	return beginAlong(t, withBlocks(&coll.Args{Kind: coll.NeighborAllgatherv}, nil, src, dst, nil))
}

// NeighborAlltoallvIntoInit describes a persistent [NeighborAlltoallvInto].
func NeighborAlltoallvIntoInit[T any](t Topology, dst, src [][]T) Collective {
	return persistAlong(t, withBlocks(&coll.Args{Kind: coll.NeighborAlltoallv}, nil, nil, dst, src))
}

// IneighborAlltoallvInto starts a [NeighborAlltoallvInto].
func IneighborAlltoallvInto[T any](t Topology, dst, src [][]T) Request {
	return beginAlong(t, withBlocks(&coll.Args{Kind: coll.NeighborAlltoallv}, nil, nil, dst, src))
}

// NeighborAlltoallwInit describes a persistent [NeighborAlltoallw].
func NeighborAlltoallwInit(t Topology, dst, src []View) Collective {
	return persistAlong(t, withViews(&coll.Args{Kind: coll.NeighborAlltoallv}, dst, src))
}

// IneighborAlltoallw starts a [NeighborAlltoallw].
func IneighborAlltoallw(t Topology, dst, src []View) Request {
	return beginAlong(t, withViews(&coll.Args{Kind: coll.NeighborAlltoallv}, dst, src))
}
