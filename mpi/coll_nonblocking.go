package mpi

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
)

// Nonblocking collectives advance by themselves. All ranks must start a communicator's
// collectives, blocking or not, in the same order, and they run in that order.

func (c *Comm) begin(a *coll.Args) Request {
	if c == nil {
		return Request{ch4.Failed(errNilComm)}
	}
	return Request{c.coll.Begin(a)}
}

// Ibarrier starts a [Comm.Barrier] (MPI_Ibarrier).
func (c *Comm) Ibarrier() Request { return c.begin(&coll.Args{Kind: coll.Barrier}) }

// Ibcast starts a [Bcast] (MPI_Ibcast).
func Ibcast[T any](c *Comm, buf []T, root int) Request {
	return c.begin(withBuffers(&coll.Args{Kind: coll.Bcast, Root: root}, buf, buf))
}

// Ireduce starts a [Reduce] (MPI_Ireduce).
func Ireduce[T any](c *Comm, dst, src []T, op Op[T], root int) Request {
	return c.begin(withOp(&coll.Args{Kind: coll.Reduce, Root: root}, dst, src, op))
}

// Iallreduce starts an [Allreduce] (MPI_Iallreduce).
func Iallreduce[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(withOp(&coll.Args{Kind: coll.Allreduce}, dst, src, op))
}

// Iscan starts a [Scan] (MPI_Iscan).
func Iscan[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(withOp(&coll.Args{Kind: coll.Scan}, dst, src, op))
}

// Iexscan starts an [Exscan] (MPI_Iexscan).
func Iexscan[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(withOp(&coll.Args{Kind: coll.Exscan}, dst, src, op))
}

// IreduceScatter starts a [ReduceScatter] (MPI_Ireduce_scatter_block).
func IreduceScatter[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(withOp(&coll.Args{Kind: coll.ReduceScatter}, dst, src, op))
}

// IreduceScatterv starts a [ReduceScatterv] (MPI_Ireduce_scatter).
func IreduceScatterv[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(withOp(&coll.Args{Kind: coll.ReduceScatterv}, dst, src, op))
}

// Igather starts a [Gather] (MPI_Igather).
func Igather[T any](c *Comm, dst, src []T, root int) Request {
	return c.begin(withBuffers(&coll.Args{Kind: coll.Gather, Root: root}, dst, src))
}

// Iscatter starts a [Scatter] (MPI_Iscatter).
func Iscatter[T any](c *Comm, dst, src []T, root int) Request {
	return c.begin(withBuffers(&coll.Args{Kind: coll.Scatter, Root: root}, dst, src))
}

// Iallgather starts an [Allgather] (MPI_Iallgather).
func Iallgather[T any](c *Comm, dst, src []T) Request {
	return c.begin(withBuffers(&coll.Args{Kind: coll.Allgather}, dst, src))
}

// Ialltoall starts an [Alltoall] (MPI_Ialltoall).
func Ialltoall[T any](c *Comm, dst, src []T) Request {
	return c.begin(withBuffers(&coll.Args{Kind: coll.Alltoall}, dst, src))
}

// IgathervInto starts a [GathervInto] (MPI_Igatherv).
func IgathervInto[T any](c *Comm, dst [][]T, src []T, root int) Request {
	return beginBlocks(c, &coll.Args{Kind: coll.Gatherv, Root: root}, nil, src, dst, nil)
}

// IscattervInto starts a [ScattervInto] (MPI_Iscatterv).
func IscattervInto[T any](c *Comm, dst []T, src [][]T, root int) Request {
	return beginBlocks(c, &coll.Args{Kind: coll.Scatterv, Root: root}, dst, nil, nil, src)
}

// IallgathervInto starts an [AllgathervInto] (MPI_Iallgatherv).
func IallgathervInto[T any](c *Comm, dst [][]T, src []T) Request {
	return beginBlocks(c, &coll.Args{Kind: coll.Allgatherv}, nil, src, dst, nil)
}

// IalltoallvInto starts an [AlltoallvInto] (MPI_Ialltoallv).
func IalltoallvInto[T any](c *Comm, dst, src [][]T) Request {
	return beginBlocks(c, &coll.Args{Kind: coll.Alltoallv}, nil, nil, dst, src)
}
