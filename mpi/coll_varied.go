package mpi

import (
	"context"
	"iter"
	"slices"

	"github.com/methane/methane/ch4/coll"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/internal/fault"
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
			return nil, fault.Mismatch.Errorf("block %d has %d bytes, which is not a whole number of elements", i, end-offsets[i])
		}
		p.ends = append(p.ends, count)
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
func withBlocks[T any](a *coll.Args, dst, src []T, dsts, srcs [][]T) *coll.Args {
	if withBuffers(a, dst, src); a.Err != nil {
		return a
	}
	list := make([]datatype.Buffer, 0, len(dsts)+len(srcs))
	for _, side := range [...][][]T{dsts, srcs} {
		for _, s := range side {
			b, _ := datatype.Slice(s) // the type has passed
			list = append(list, b)
		}
	}
	a.Dsts, a.Srcs = list[:len(dsts)], list[len(dsts):]
	return a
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
	err := c.doCollective(ctx, withParts(withBlocks(&coll.Args{Kind: coll.Scatterv, Root: root}, nil, nil, nil, src), result))
	if err != nil {
		return dst[:0], err
	}
	return result.Data, nil
}

// Alltoallv makes rank i's src[j] part i of rank j's dst (MPI_Alltoallv).
func Alltoallv[T any](ctx context.Context, c *Comm, dst *Parts[T], src [][]T) error {
	return c.doCollective(ctx, withParts(withBlocks(&coll.Args{Kind: coll.Alltoallv}, nil, nil, nil, src), dst))
}

// GathervInto is [Gatherv] for a root that knows the lengths: dst[i] must be as long as rank
// i's src. That saves a step, so all ranks must use the same form.
func GathervInto[T any](ctx context.Context, c *Comm, dst [][]T, src []T, root int) error {
	return c.doCollective(ctx, withBlocks(&coll.Args{Kind: coll.Gatherv, Root: root}, nil, src, dst, nil))
}

// AllgathervInto is to [Allgatherv] as [GathervInto] is to [Gatherv].
func AllgathervInto[T any](ctx context.Context, c *Comm, dst [][]T, src []T) error {
	return c.doCollective(ctx, withBlocks(&coll.Args{Kind: coll.Allgatherv}, nil, src, dst, nil))
}

// ScattervInto is to [Scatterv] as [GathervInto] is to [Gatherv].
func ScattervInto[T any](ctx context.Context, c *Comm, dst []T, src [][]T, root int) error {
	return c.doCollective(ctx, withBlocks(&coll.Args{Kind: coll.Scatterv, Root: root}, dst, nil, nil, src))
}

// AlltoallvInto is to [Alltoallv] as [GathervInto] is to [Gatherv]. In place, dst[i] is src[i].
func AlltoallvInto[T any](ctx context.Context, c *Comm, dst, src [][]T) error {
	return c.doCollective(ctx, withBlocks(&coll.Args{Kind: coll.Alltoallv}, nil, nil, dst, src))
}
