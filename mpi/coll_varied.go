package mpi

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/topology"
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
	if count > cap(p.Data) {
		if err := topology.CheckRoom(count * element.Size); err != nil {
			return nil, err
		}
	}
	p.Data = slices.Grow(p.Data[:0], count)[:count]
	b, err := datatype.Slice(p.Data)
	return b.Bytes(), err
}

// withParts has the collective learn its counts, and put its result in dst.
func withParts[T any](a *coll.Args, dst *Parts[T]) *coll.Args {
	a.Room = (*partsRoom[T])(dst)
	return a
}

// withBlocks is withBuffers for a v form, each side of which is one slice or a list of them.
// It reuses the storage of a's lists.
func withBlocks[T any](a *coll.Args, dst, src []T, dsts, srcs [][]T) *coll.Args {
	withBuffers(a, dst, src)
	if a.Err == nil {
		a.Dsts, a.Srcs = listBuffers(a.Dsts, dsts), listBuffers(a.Srcs, srcs)
	}
	return a
}

func listBuffers[T any](list []datatype.Buffer, blocks [][]T) []datatype.Buffer {
	list = list[:0]
	if len(blocks) == 0 {
		return list
	}
	list = slices.Grow(list, len(blocks))
	for _, block := range blocks {
		b, _ := datatype.Slice(block) // the type has passed
		list = append(list, b)
	}
	return list
}

// blockLists spares the v forms the allocation of their lists.
type blockLists [2][]datatype.Buffer

var spareLists = sync.Pool{New: func() any { return new(blockLists) }}

// withSpareLists is withBlocks with lists that must be given back.
func withSpareLists[T any](a *coll.Args, dst, src []T, dsts, srcs [][]T) *blockLists {
	if dsts == nil && srcs == nil {
		withBuffers(a, dst, src)
		return nil
	}
	lists := spareLists.Get().(*blockLists)
	a.Dsts, a.Srcs = lists[0], lists[1]
	withBlocks(a, dst, src, dsts, srcs)
	lists[0], lists[1] = a.Dsts, a.Srcs
	return lists
}

func (l *blockLists) giveBack() {
	if l != nil {
		clear(l[0])
		clear(l[1])
		spareLists.Put(l)
	}
}

func doBlocks[T any](ctx context.Context, c *Comm, a *coll.Args, dst, src []T, dsts, srcs [][]T) error {
	defer withSpareLists(a, dst, src, dsts, srcs).giveBack()
	return c.doCollective(ctx, a)
}

func beginBlocks[T any](c *Comm, a *coll.Args, dst, src []T, dsts, srcs [][]T) Request {
	defer withSpareLists(a, dst, src, dsts, srcs).giveBack()
	return c.begin(a)
}

// Gatherv is a [Gather] of any lengths, which root learns from the senders (MPI_Gatherv).
// The other ranks' dst is ignored, and may be nil.
func Gatherv[T any](ctx context.Context, c *Comm, dst *Parts[T], src []T, root int) error {
	return c.doCollective(ctx, withParts(withBuffers(&coll.Args{Kind: coll.Gatherv, Root: root}, nil, src), dst))
}

// Allgatherv is a [Gatherv] whose result every rank gets (MPI_Allgatherv).
func Allgatherv[T any](ctx context.Context, c *Comm, dst *Parts[T], src []T) error {
	return c.doCollective(ctx, withParts(withBuffers(&coll.Args{Kind: coll.Allgatherv}, nil, src), dst))
}

// Scatterv returns root's src[i] on rank i (MPI_Scatterv). The result takes the place of
// dst's contents, in its storage if that is large enough; dst may be nil. The other ranks'
// src is ignored.
func Scatterv[T any](ctx context.Context, c *Comm, dst []T, src [][]T, root int) ([]T, error) {
	result := &Parts[T]{Data: dst[:0]}
	err := doBlocks(ctx, c, withParts(&coll.Args{Kind: coll.Scatterv, Root: root}, result), nil, nil, nil, src)
	if err != nil {
		return dst[:0], err
	}
	return result.Data, nil
}

// Alltoallv makes rank i's src[j] part i of rank j's dst (MPI_Alltoallv).
func Alltoallv[T any](ctx context.Context, c *Comm, dst *Parts[T], src [][]T) error {
	return doBlocks(ctx, c, withParts(&coll.Args{Kind: coll.Alltoallv}, dst), nil, nil, nil, src)
}

// GathervInto is [Gatherv] for a root that knows the lengths: dst[i] must be as long as rank
// i's src. That saves a step, so all ranks must use the same form.
func GathervInto[T any](ctx context.Context, c *Comm, dst [][]T, src []T, root int) error {
	return doBlocks(ctx, c, &coll.Args{Kind: coll.Gatherv, Root: root}, nil, src, dst, nil)
}

// AllgathervInto is to [Allgatherv] as [GathervInto] is to [Gatherv].
func AllgathervInto[T any](ctx context.Context, c *Comm, dst [][]T, src []T) error {
	return doBlocks(ctx, c, &coll.Args{Kind: coll.Allgatherv}, nil, src, dst, nil)
}

// ScattervInto is to [Scatterv] as [GathervInto] is to [Gatherv].
func ScattervInto[T any](ctx context.Context, c *Comm, dst []T, src [][]T, root int) error {
	return doBlocks(ctx, c, &coll.Args{Kind: coll.Scatterv, Root: root}, dst, nil, nil, src)
}

// AlltoallvInto is to [Alltoallv] as [GathervInto] is to [Gatherv]. In place, dst[i] is src[i].
func AlltoallvInto[T any](ctx context.Context, c *Comm, dst, src [][]T) error {
	return doBlocks(ctx, c, &coll.Args{Kind: coll.Alltoallv}, nil, nil, dst, src)
}
