package mpi

import (
	"context"

	"github.com/methane/methane/ch4/coll"
	"github.com/methane/methane/ch4/datatype"
)

// describe fills in a collective's buffers.
func describe[T any](a *coll.Args, dst, src []T) *coll.Args {
	if a.Dst, a.Err = datatype.Slice(dst); a.Err == nil {
		a.Src, _ = datatype.Slice(src) // of the same type
	}
	return a
}

func reduction[T any](a *coll.Args, dst, src []T, op Op[T]) *coll.Args {
	if describe(a, dst, src); a.Err == nil {
		a.Op, a.Err = op.resolve()
	}
	return a
}

func (c *Comm) do(ctx context.Context, a *coll.Args) error {
	err := errNilComm
	if c != nil {
		if err = c.coll.Do(ctx, a); err == nil {
			return nil
		}
	}
	return c.fail(a.Kind.String(), err)
}

// Barrier returns when every rank has called it (MPI_Barrier).
func (c *Comm) Barrier(ctx context.Context) error { return c.do(ctx, &coll.Args{Kind: coll.Barrier}) }

// Bcast copies root's buf to every other rank's (MPI_Bcast).
func Bcast[T any](ctx context.Context, c *Comm, buf []T, root int) error {
	return c.do(ctx, describe(&coll.Args{Kind: coll.Bcast, Root: root}, buf, buf))
}

// Reduce combines all ranks' src, element by element, in root's dst (MPI_Reduce).
func Reduce[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T], root int) error {
	return c.do(ctx, reduction(&coll.Args{Kind: coll.Reduce, Root: root}, dst, src, op))
}

// Allreduce is a [Reduce] whose result every rank gets, with the same bits (MPI_Allreduce).
func Allreduce[T any](ctx context.Context, c *Comm, dst, src []T, op Op[T]) error {
	return c.do(ctx, reduction(&coll.Args{Kind: coll.Allreduce}, dst, src, op))
}

// AllreduceValue is [Allreduce] for one value, without an allocation.
func AllreduceValue[T any](ctx context.Context, c *Comm, v T, op Op[T]) (result T, _ error) {
	room, loan := borrow[T](2)
	room[1] = v
	err := Allreduce(ctx, c, room[:1], room[1:], op)
	if err == nil {
		result = room[0]
	}
	loan.giveBack()
	return result, err
}

// Allgather puts all ranks' src, in rank order, in every rank's dst (MPI_Allgather).
func Allgather[T any](ctx context.Context, c *Comm, dst, src []T) error {
	return c.do(ctx, describe(&coll.Args{Kind: coll.Allgather}, dst, src))
}

// Alltoall sends block j of rank i's src to block i of rank j's dst (MPI_Alltoall).
func Alltoall[T any](ctx context.Context, c *Comm, dst, src []T) error {
	return c.do(ctx, describe(&coll.Args{Kind: coll.Alltoall}, dst, src))
}
