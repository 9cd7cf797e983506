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
	orNone() *topoComm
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

// along gives a collective its neighbours, and returns its communicator.
func along(t Topology, a *coll.Args) *Comm {
	if t == nil {
		return nil
	}
	c := t.orNone()
	a.Neighbors = &c.topology.Neighbors
	return c.Comm
}

func doAlong(ctx context.Context, t Topology, a *coll.Args) error {
	return along(t, a).doCollective(ctx, a)
}

func beginAlong(t Topology, a *coll.Args) Request { return along(t, a).begin(a) }

func persistAlong(t Topology, a *coll.Args) Collective { return along(t, a).persist(a) }

// NeighborAllgather sends src to every destination, and puts a block from each source in dst
// (MPI_Neighbor_allgather).
func NeighborAllgather[T any](ctx context.Context, t Topology, dst, src []T) error {
	return doAlong(ctx, t, buffers(coll.NeighborAllgather, dst, src, 0))
}

// NeighborAlltoall sends each destination its own block of src, and puts a block from each
// source in dst (MPI_Neighbor_alltoall).
func NeighborAlltoall[T any](ctx context.Context, t Topology, dst, src []T) error {
	return doAlong(ctx, t, buffers(coll.NeighborAlltoall, dst, src, 0))
}

// NeighborAllgatherv is a [NeighborAllgather] of any lengths, which it learns from the
// senders. Part i of dst comes from source i (MPI_Neighbor_allgatherv).
func NeighborAllgatherv[T any](ctx context.Context, t Topology, dst *Parts[T], src []T) error {
	return doAlong(ctx, t, withParts(buffers(coll.NeighborAllgatherv, nil, src, 0), dst))
}

// NeighborAlltoallv is a [NeighborAlltoall] of any lengths, which it learns from the senders
// (MPI_Neighbor_alltoallv).
func NeighborAlltoallv[T any](ctx context.Context, t Topology, dst *Parts[T], src [][]T) error {
	a := withBlocks(buffers[T](coll.NeighborAlltoallv, nil, nil, 0), nil, src)
	return doAlong(ctx, t, withParts(a, dst))
}

// NeighborAllgathervInto is to [NeighborAllgatherv] as [GathervInto] is to [Gatherv].
func NeighborAllgathervInto[T any](ctx context.Context, t Topology, dst [][]T, src []T) error {
	return doAlong(ctx, t, withBlocks(buffers(coll.NeighborAllgatherv, nil, src, 0), dst, nil))
}

// NeighborAlltoallvInto is to [NeighborAlltoallv] as [GathervInto] is to [Gatherv].
func NeighborAlltoallvInto[T any](ctx context.Context, t Topology, dst, src [][]T) error {
	return doAlong(ctx, t, withBlocks(buffers[T](coll.NeighborAlltoallv, nil, nil, 0), dst, src))
}

// NeighborAlltoallw is [NeighborAlltoallvInto] between views, whose element types may
// differ from one edge to the next (MPI_Neighbor_alltoallw).
func NeighborAlltoallw(ctx context.Context, t Topology, dst, src []View) error {
	return doAlong(ctx, t, views(coll.NeighborAlltoallv, dst, src))
}

// NeighborAllgatherInit describes a persistent [NeighborAllgather].
func NeighborAllgatherInit[T any](t Topology, dst, src []T) Collective {
	return persistAlong(t, buffers(coll.NeighborAllgather, dst, src, 0))
}

// IneighborAllgather starts a [NeighborAllgather].
func IneighborAllgather[T any](t Topology, dst, src []T) Request {
	return beginAlong(t, buffers(coll.NeighborAllgather, dst, src, 0))
}

// NeighborAlltoallInit describes a persistent [NeighborAlltoall].
func NeighborAlltoallInit[T any](t Topology, dst, src []T) Collective {
	return persistAlong(t, buffers(coll.NeighborAlltoall, dst, src, 0))
}

// IneighborAlltoall starts a [NeighborAlltoall].
func IneighborAlltoall[T any](t Topology, dst, src []T) Request {
	return beginAlong(t, buffers(coll.NeighborAlltoall, dst, src, 0))
}

// NeighborAllgathervIntoInit describes a persistent [NeighborAllgathervInto].
func NeighborAllgathervIntoInit[T any](t Topology, dst [][]T, src []T) Collective {
	return persistAlong(t, withBlocks(buffers(coll.NeighborAllgatherv, nil, src, 0), dst, nil))
}

// IneighborAllgathervInto starts a [NeighborAllgathervInto].
func IneighborAllgathervInto[T any](t Topology, dst [][]T, src []T) Request {
	return beginAlong(t, withBlocks(buffers(coll.NeighborAllgatherv, nil, src, 0), dst, nil))
}

// NeighborAlltoallvIntoInit describes a persistent [NeighborAlltoallvInto].
func NeighborAlltoallvIntoInit[T any](t Topology, dst, src [][]T) Collective {
	return persistAlong(t, withBlocks(buffers[T](coll.NeighborAlltoallv, nil, nil, 0), dst, src))
}

// IneighborAlltoallvInto starts a [NeighborAlltoallvInto].
func IneighborAlltoallvInto[T any](t Topology, dst, src [][]T) Request {
	return beginAlong(t, withBlocks(buffers[T](coll.NeighborAlltoallv, nil, nil, 0), dst, src))
}

// NeighborAlltoallwInit describes a persistent [NeighborAlltoallw].
func NeighborAlltoallwInit(t Topology, dst, src []View) Collective {
	return persistAlong(t, views(coll.NeighborAlltoallv, dst, src))
}

// IneighborAlltoallw starts a [NeighborAlltoallw].
func IneighborAlltoallw(t Topology, dst, src []View) Request {
	return beginAlong(t, views(coll.NeighborAlltoallv, dst, src))
}
