package mpi

import (
	"context"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
)

// Root is what the root of a collective on an intercommunicator passes as root (MPI_ROOT).
// The rest of its group pass [ProcNull], and the other group passes its rank.
const Root = coll.Root

// withBuffers completes a, which the caller allocates so that it can stay on the stack.
func withBuffers[T any](a *coll.Args, dst, src []T) *coll.Args {
	a.Dst, a.Src, a.Err = datatype.Slices(dst, src)
	return a
}

func withOp[T any](a *coll.Args, dst, src []T, op Op[T]) *coll.Args {
	a.Dst, a.Src, a.Err = datatype.Slices(dst, src)
	if op == nil {
		a.Err = errNoOp
	} else if a.Err == nil {
		a.Op, a.Err = op().on(a.Src.Signature.Kind())
	}
	return a
}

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
	return c.doCollective(ctx, withBuffers(&coll.Args{Kind: coll.Bcast, Root: root}, buf, buf))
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
	return c.doCollective(ctx, withBuffers(&coll.Args{Kind: coll.Gather, Root: root}, dst, src))
}

// Scatter cuts root's src into equal blocks, and puts block i in rank i's dst (MPI_Scatter).
// The other ranks' src is ignored. In place, root's dst is its block of src.
func Scatter[T any](ctx context.Context, c *Comm, dst, src []T, root int) error {
	return c.doCollective(ctx, withBuffers(&coll.Args{Kind: coll.Scatter, Root: root}, dst, src))
}

// Allgather is a [Gather] whose result every rank gets (MPI_Allgather).
func Allgather[T any](ctx context.Context, c *Comm, dst, src []T) error {
	return c.doCollective(ctx, withBuffers(&coll.Args{Kind: coll.Allgather}, dst, src))
}

// Alltoall cuts dst and src into a block for each rank, and sends block j of rank i's src to
// block i of rank j's dst (MPI_Alltoall). In place, dst is src.
func Alltoall[T any](ctx context.Context, c *Comm, dst, src []T) error {
	return c.doCollective(ctx, withBuffers(&coll.Args{Kind: coll.Alltoall}, dst, src))
}
