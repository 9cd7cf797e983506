package mpi

import (
	"context"
	"iter"
	"sync"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/shmmod"
)

// Parts holds one run of elements for each rank, end to end in Data. The zero value is
// ready for use, and the storage is reused from one collective to the next.
type Parts[T any] struct {
	Data []T
	ends []int
}

// Len returns the number of parts.
func (p *Parts[T]) Len() int { return len(p.ends) }

// Part returns the elements that came from a rank, or nil if there is no such part.
func (p *Parts[T]) Part(rank int) []T {
	if uint(rank) >= uint(len(p.ends)) || p.ends[rank] > len(p.Data) {
		return nil
	}
	start, end := 0, p.ends[rank]
	if rank > 0 {
		start = p.ends[rank-1]
	}
	return p.Data[start:end:end]
}

// All yields each rank and its part.
func (p *Parts[T]) All() iter.Seq2[int, []T] {
	return func(yield func(int, []T) bool) {
		for rank := range p.ends {
			if !yield(rank, p.Part(rank)) {
				return
			}
		}
	}
}

// partsRoom keeps the method of a [coll.Room] out of the API.
type partsRoom[T any] Parts[T]

func (p *partsRoom[T]) Make(offsets []int) ([]byte, error) {
	if p == nil {
		return nil, fault.Arg.Errorf("dst is nil")
	}
	element, count := datatype.Of[T](), 0
	p.ends = p.ends[:0]
	for i, end := range offsets[1:] {
		if count = element.Count(end); count*element.Size != end {
			return nil, fault.Mismatch.Errorf("block %d has %d bytes, which is not a whole number of elements",
				i, end-offsets[i])
		}
		p.ends = append(p.ends, count)
	}
	grows := count > cap(p.Data)
	if grows {
		if err := topology.CheckRoom(count * element.Size); err != nil {
			return nil, err
		}
		// Unlike slices.Grow, make does not touch memory that is fresh from the system.
		p.Data = make([]T, count, max(count, cap(p.Data)+cap(p.Data)/4))
	}
	p.Data = p.Data[:count]
	b, err := datatype.Slice(p.Data)
	if grows {
		shmmod.MakeResident(b.Bytes())
	}
	return b.Bytes(), err
}

func doBlocks[T any](ctx context.Context, c *Comm, a *coll.Args, dsts, srcs [][]T) error {
	return c.doCollective(ctx, withBlocks(a, dsts, srcs))
}

func beginBlocks[T any](c *Comm, a *coll.Args, dsts, srcs [][]T) Request {
	return c.begin(withBlocks(a, dsts, srcs))
}

// Gatherv is a [Gather] of any lengths, which root learns from the senders (MPI_Gatherv).
// The other ranks' dst is ignored, and may be nil.
func Gatherv[T any](ctx context.Context, c *Comm, dst *Parts[T], src []T, root int) error {
	return c.doCollective(ctx, withParts(buffers(coll.Gatherv, nil, src, root), dst))
}

// Allgatherv is a [Gatherv] whose result every rank gets (MPI_Allgatherv).
func Allgatherv[T any](ctx context.Context, c *Comm, dst *Parts[T], src []T) error {
	return c.doCollective(ctx, withParts(buffers(coll.Allgatherv, nil, src, 0), dst))
}

// Scatterv returns root's src[i] on rank i (MPI_Scatterv). The result takes the place of
// dst's contents, in its storage if that is large enough; dst may be nil. The other ranks'
// src is ignored.
func Scatterv[T any](ctx context.Context, c *Comm, dst []T, src [][]T, root int) ([]T, error) {
	pool := spareParts[T]()
	result := pool.Get().(*Parts[T])
	defer pool.Put(result)
	result.Data = dst[:0]
	err := doBlocks(ctx, c, withParts(buffers[T](coll.Scatterv, nil, nil, root), result), nil, src)
	dst, result.Data = result.Data, nil
	if err != nil {
		return dst[:0], err
	}
	return dst, nil
}

// partsPools has a pool of Parts for each element type, under a nil pointer to that type.
var partsPools sync.Map

func spareParts[T any]() *sync.Pool {
	pool, ok := partsPools.Load((*T)(nil))
	if !ok {
		pool, _ = partsPools.LoadOrStore((*T)(nil), &sync.Pool{New: func() any { return new(Parts[T]) }})
	}
	return pool.(*sync.Pool)
}

// Alltoallv makes rank i's src[j] part i of rank j's dst (MPI_Alltoallv).
func Alltoallv[T any](ctx context.Context, c *Comm, dst *Parts[T], src [][]T) error {
	return doBlocks(ctx, c, withParts(buffers[T](coll.Alltoallv, nil, nil, 0), dst), nil, src)
}

// GathervInto is [Gatherv] for a root that knows the lengths: dst[i] must be as long as rank
// i's src. That saves a step, so all ranks must use the same form.
func GathervInto[T any](ctx context.Context, c *Comm, dst [][]T, src []T, root int) error {
	return doBlocks(ctx, c, buffers(coll.Gatherv, nil, src, root), dst, nil)
}

// AllgathervInto is to [Allgatherv] as [GathervInto] is to [Gatherv].
func AllgathervInto[T any](ctx context.Context, c *Comm, dst [][]T, src []T) error {
	return doBlocks(ctx, c, buffers(coll.Allgatherv, nil, src, 0), dst, nil)
}

// ScattervInto is to [Scatterv] as [GathervInto] is to [Gatherv].
func ScattervInto[T any](ctx context.Context, c *Comm, dst []T, src [][]T, root int) error {
	return doBlocks(ctx, c, buffers(coll.Scatterv, dst, nil, root), nil, src)
}

// AlltoallvInto is to [Alltoallv] as [GathervInto] is to [Gatherv]. In place, dst[i] is src[i].
func AlltoallvInto[T any](ctx context.Context, c *Comm, dst, src [][]T) error {
	return doBlocks(ctx, c, buffers[T](coll.Alltoallv, nil, nil, 0), dst, src)
}

// Alltoallw is [AlltoallvInto] between views, whose element types may differ from one pair of
// ranks to the next (MPI_Alltoallw). It transposes a distributed array without packing it first.
func (c *Comm) Alltoallw(ctx context.Context, dst, src []View) error {
	return c.doCollective(ctx, views(coll.Alltoallv, dst, src))
}
