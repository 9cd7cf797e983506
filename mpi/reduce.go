package mpi

import (
	"context"

	"github.com/methane/methane/core/coll"
)

// Reduce combines all ranks' src, element by element, in root's dst (MPI_Reduce). The other
// ranks' dst is ignored. In place, dst is src.
func Reduce[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T], root int) error {
	return c.doCollective(ctx, withOp(&coll.Args{Kind: coll.Reduce, Root: root}, dst, src, op))
}

// Allreduce is a [Reduce] whose result every rank gets (MPI_Allreduce). Its bits are the same
// on all ranks, and in every run that has the same ranks together on a host.
func Allreduce[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, withOp(&coll.Args{Kind: coll.Allreduce}, dst, src, op))
}

// Scan is a [Reduce] in which each rank gets the result of the ranks up to and including
// itself (MPI_Scan).
func Scan[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, withOp(&coll.Args{Kind: coll.Scan}, dst, src, op))
}

// Exscan is a [Scan] that leaves out the rank itself, and does not touch rank 0's dst (MPI_Exscan).
func Exscan[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, withOp(&coll.Args{Kind: coll.Exscan}, dst, src, op))
}

// ReduceScatter combines all ranks' src, cuts the result into equal blocks, and puts block i
// in rank i's dst (MPI_Reduce_scatter_block). In place, dst is that block of src, or its start.
func ReduceScatter[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, withOp(&coll.Args{Kind: coll.ReduceScatter}, dst, src, op))
}

// ReduceScatterv is a [ReduceScatter] in which each block is as long as its rank's dst
// (MPI_Reduce_scatter).
func ReduceScatterv[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.doCollective(ctx, withOp(&coll.Args{Kind: coll.ReduceScatterv}, dst, src, op))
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
	err := c.doCollective(ctx, withOp(&coll.Args{Kind: kind}, room[:1], room[1:], op))
	if err == nil {
		result = room[0]
	}
	loan.giveBack()
	return result, err
}
