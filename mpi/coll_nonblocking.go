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
	return c.begin(buffers(coll.Bcast, buf, buf, root))
}

// Ireduce starts a [Reduce] (MPI_Ireduce).
func Ireduce[T any](c *Comm, dst, src []T, op Op[T], root int) Request {
	return c.begin(reduction(coll.Reduce, dst, src, op, root))
}

// Iallreduce starts an [Allreduce] (MPI_Iallreduce).
func Iallreduce[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(reduction(coll.Allreduce, dst, src, op, 0))
}

// Iscan starts a [Scan] (MPI_Iscan).
func Iscan[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(reduction(coll.Scan, dst, src, op, 0))
}

// Iexscan starts an [Exscan] (MPI_Iexscan).
func Iexscan[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(reduction(coll.Exscan, dst, src, op, 0))
}

// IreduceScatter starts a [ReduceScatter] (MPI_Ireduce_scatter_block).
func IreduceScatter[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(reduction(coll.ReduceScatter, dst, src, op, 0))
}

// IreduceScatterv starts a [ReduceScatterv] (MPI_Ireduce_scatter).
func IreduceScatterv[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return c.begin(reduction(coll.ReduceScatterv, dst, src, op, 0))
}

// Igather starts a [Gather] (MPI_Igather).
func Igather[T any](c *Comm, dst, src []T, root int) Request {
	return c.begin(buffers(coll.Gather, dst, src, root))
}

// Iscatter starts a [Scatter] (MPI_Iscatter).
func Iscatter[T any](c *Comm, dst, src []T, root int) Request {
	return c.begin(buffers(coll.Scatter, dst, src, root))
}

// Iallgather starts an [Allgather] (MPI_Iallgather).
func Iallgather[T any](c *Comm, dst, src []T) Request {
	return c.begin(buffers(coll.Allgather, dst, src, 0))
}

// Ialltoall starts an [Alltoall] (MPI_Ialltoall).
func Ialltoall[T any](c *Comm, dst, src []T) Request {
	return c.begin(buffers(coll.Alltoall, dst, src, 0))
}

// IgathervInto starts a [GathervInto] (MPI_Igatherv).
func IgathervInto[T any](c *Comm, dst [][]T, src []T, root int) Request {
	return beginBlocks(c, buffers(coll.Gatherv, nil, src, root), dst, nil)
}

// IscattervInto starts a [ScattervInto] (MPI_Iscatterv).
func IscattervInto[T any](c *Comm, dst []T, src [][]T, root int) Request {
	return beginBlocks(c, buffers(coll.Scatterv, dst, nil, root), nil, src)
}

// IallgathervInto starts an [AllgathervInto] (MPI_Iallgatherv).
func IallgathervInto[T any](c *Comm, dst [][]T, src []T) Request {
	return beginBlocks(c, buffers(coll.Allgatherv, nil, src, 0), dst, nil)
}

// IalltoallvInto starts an [AlltoallvInto] (MPI_Ialltoallv).
func IalltoallvInto[T any](c *Comm, dst, src [][]T) Request {
	return beginBlocks(c, buffers[T](coll.Alltoallv, nil, nil, 0), dst, src)
}

// Ialltoallw starts a [Comm.Alltoallw].
func (c *Comm) Ialltoallw(dst, src []View) Request {
	return c.begin(views(coll.Alltoallv, dst, src))
}
