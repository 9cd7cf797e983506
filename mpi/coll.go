package mpi

import (
	"context"

	"github.com/methane/methane/core/coll"
)

// Root is what the root of a collective on an intercommunicator passes as root (MPI_ROOT).
// The rest of its group pass [ProcNull], and the other group passes its rank.
const Root = coll.Root

func (c *Comm) doCollective(ctx context.Context, a *coll.Args) error {
	err := errNilComm
	if c != nil {
		if err = c.coll.Do(ctx, a); err == nil {
			return nil
		}
	}
	return c.fail(a.Kind.String(), err)
}

// Barrier returns when every rank has called it (MPI_Barrier).
func (c *Comm) Barrier(ctx context.Context) error {
	return c.doCollective(ctx, &coll.Args{Kind: coll.Barrier})
}

// Bcast copies root's buf to every other rank's, which must be as long (MPI_Bcast).
func Bcast[T any](ctx context.Context, c *Comm, buf []T, root int) error {
	return c.doCollective(ctx, buffers(coll.Bcast, buf, buf, root))
}

// BcastValue returns root's v on every rank, without an allocation.
func BcastValue[T any](ctx context.Context, c *Comm, v T, root int) (T, error) {
	room, loan := borrow[T](1)
	room[0] = v
	err := Bcast(ctx, c, room, root)
	if err == nil {
		v = room[0]
	}
	loan.giveBack()
	return v, err
}

// Gather puts all ranks' src, which have one length, in rank order in root's dst
// (MPI_Gather). The other ranks' dst is ignored. In place, root's src is its block of dst.
func Gather[T any](ctx context.Context, c *Comm, dst, src []T, root int) error {
	return c.doCollective(ctx, buffers(coll.Gather, dst, src, root))
}

// Scatter cuts root's src into equal blocks, and puts block i in rank i's dst (MPI_Scatter).
// The other ranks' src is ignored. In place, root's dst is its block of src.
func Scatter[T any](ctx context.Context, c *Comm, dst, src []T, root int) error {
	return c.doCollective(ctx, buffers(coll.Scatter, dst, src, root))
}

// Allgather is a [Gather] whose result every rank gets (MPI_Allgather).
func Allgather[T any](ctx context.Context, c *Comm, dst, src []T) error {
	return c.doCollective(ctx, buffers(coll.Allgather, dst, src, 0))
}

// Alltoall cuts dst and src into a block for each rank, and sends block j of rank i's src to
// block i of rank j's dst (MPI_Alltoall). In place, dst is src.
func Alltoall[T any](ctx context.Context, c *Comm, dst, src []T) error {
	return c.doCollective(ctx, buffers(coll.Alltoall, dst, src, 0))
}

// Reduce combines all ranks' src, element by element, in root's dst (MPI_Reduce). The other
// ranks' dst is ignored. In place, dst is src.
func Reduce[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T], root int) error {
	return c.doCollective(ctx, reduction(coll.Reduce, dst, src, op, root))
}

// Allreduce is a [Reduce] whose result every rank gets (MPI_Allreduce). Its bits are the same
// on all ranks, and in every run that has the same ranks together on a host.
func Allreduce[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, reduction(coll.Allreduce, dst, src, op, 0))
}

// Scan is a [Reduce] in which each rank gets the result of the ranks up to and including
// itself (MPI_Scan).
func Scan[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, reduction(coll.Scan, dst, src, op, 0))
}

// Exscan is a [Scan] that leaves out the rank itself, and does not touch rank 0's dst (MPI_Exscan).
func Exscan[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, reduction(coll.Exscan, dst, src, op, 0))
}

// ReduceScatter combines all ranks' src, cuts the result into equal blocks, and puts block i
// in rank i's dst (MPI_Reduce_scatter_block). In place, dst is that block of src, or its start.
func ReduceScatter[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, reduction(coll.ReduceScatter, dst, src, op, 0))
}

// ReduceScatterv is a [ReduceScatter] in which each block is as long as its rank's dst
// (MPI_Reduce_scatter).
func ReduceScatterv[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, reduction(coll.ReduceScatterv, dst, src, op, 0))
}

// AllreduceValue is [Allreduce] for one value, without an allocation.
func AllreduceValue[T any](ctx context.Context, c *Comm, v T, op Op[T]) (T, error) {
	return reduceValue(ctx, c, coll.Allreduce, v, op)
}

// ScanValue is [Scan] for one value, without an allocation.
func ScanValue[T any](ctx context.Context, c *Comm, v T, op Op[T]) (T, error) {
	return reduceValue(ctx, c, coll.Scan, v, op)
}

// ExscanValue is [Exscan] for one value, without an allocation. Rank 0 gets the zero value,
// so with [Sum] it turns each rank's count into its offset.
func ExscanValue[T any](ctx context.Context, c *Comm, v T, op Op[T]) (T, error) {
	return reduceValue(ctx, c, coll.Exscan, v, op)
}

func reduceValue[T any](ctx context.Context, c *Comm, kind coll.Kind, v T, op Op[T]) (result T, _ error) {
	room, loan := borrow[T](2)
	room[0], room[1] = result, v
	err := c.doCollective(ctx, reduction(kind, room[:1], room[1:], op, 0))
	if err == nil {
		result = room[0]
	}
	loan.giveBack()
	return result, err
}
