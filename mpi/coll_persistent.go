package mpi

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
)

// A Collective is a collective that is described once and started many times, with whatever
// its buffers hold by then: a persistent request in C. Making one does not communicate, and a
// bad argument is reported when it is started.
//
// All ranks must make a communicator's Collectives in the same order, which is how they pair
// up. They may start them in any order, among themselves and among other collectives. So
// they also run in any order: wait for one before another collective uses its buffers.
type Collective struct{ persistent *coll.Persistent }

func (c *Comm) persist(a *coll.Args) Collective {
	if c == nil {
		return Collective{}
	}
	return Collective{c.coll.Persist(a)}
}

// Start begins the collective, after any earlier start of it has ended (MPI_Start).
func (p Collective) Start() Request {
	if p.persistent == nil {
		return Request{ch4.Failed(errNilComm)}
	}
	return Request{p.persistent.Start()}
}

// Close frees the shared memory that the collective may have taken, which otherwise waits for
// the garbage collector (MPI_Request_free). It is local, and lets a start that is in flight end.
func (p Collective) Close() {
	if p.persistent != nil {
		p.persistent.Close()
	}
}

// BarrierInit describes a [Comm.Barrier] (MPI_Barrier_init).
func (c *Comm) BarrierInit() Collective { return c.persist(&coll.Args{Kind: coll.Barrier}) }

// BcastInit describes a [Bcast] (MPI_Bcast_init).
func BcastInit[T any](c *Comm, buf []T, root int) Collective {
	return c.persist(buffers(coll.Bcast, buf, buf, root))
}

// ReduceInit describes a [Reduce] (MPI_Reduce_init).
func ReduceInit[T any](c *Comm, dst, src []T, op Op[T], root int) Collective {
	return c.persist(reduction(coll.Reduce, dst, src, op, root))
}

// AllreduceInit describes an [Allreduce] (MPI_Allreduce_init).
func AllreduceInit[T any](c *Comm, dst, src []T, op Op[T]) Collective {
	return c.persist(reduction(coll.Allreduce, dst, src, op, 0))
}

// ScanInit describes a [Scan] (MPI_Scan_init).
func ScanInit[T any](c *Comm, dst, src []T, op Op[T]) Collective {
	return c.persist(reduction(coll.Scan, dst, src, op, 0))
}

// ExscanInit describes an [Exscan] (MPI_Exscan_init).
func ExscanInit[T any](c *Comm, dst, src []T, op Op[T]) Collective {
	return c.persist(reduction(coll.Exscan, dst, src, op, 0))
}

// ReduceScatterInit describes a [ReduceScatter] (MPI_Reduce_scatter_block_init).
func ReduceScatterInit[T any](c *Comm, dst, src []T, op Op[T]) Collective {
	return c.persist(reduction(coll.ReduceScatter, dst, src, op, 0))
}

// ReduceScattervInit describes a [ReduceScatterv] (MPI_Reduce_scatter_init).
func ReduceScattervInit[T any](c *Comm, dst, src []T, op Op[T]) Collective {
	return c.persist(reduction(coll.ReduceScatterv, dst, src, op, 0))
}

// GatherInit describes a [Gather] (MPI_Gather_init).
func GatherInit[T any](c *Comm, dst, src []T, root int) Collective {
	return c.persist(buffers(coll.Gather, dst, src, root))
}

// ScatterInit describes a [Scatter] (MPI_Scatter_init).
func ScatterInit[T any](c *Comm, dst, src []T, root int) Collective {
	return c.persist(buffers(coll.Scatter, dst, src, root))
}

// AllgatherInit describes an [Allgather] (MPI_Allgather_init).
func AllgatherInit[T any](c *Comm, dst, src []T) Collective {
	return c.persist(buffers(coll.Allgather, dst, src, 0))
}

// AlltoallInit describes an [Alltoall] (MPI_Alltoall_init).
func AlltoallInit[T any](c *Comm, dst, src []T) Collective {
	return c.persist(buffers(coll.Alltoall, dst, src, 0))
}

// GathervIntoInit describes a [GathervInto] (MPI_Gatherv_init).
func GathervIntoInit[T any](c *Comm, dst [][]T, src []T, root int) Collective {
	return c.persist(withBlocks(buffers(coll.Gatherv, nil, src, root), dst, nil))
}

// ScattervIntoInit describes a [ScattervInto] (MPI_Scatterv_init).
func ScattervIntoInit[T any](c *Comm, dst []T, src [][]T, root int) Collective {
	return c.persist(withBlocks(buffers(coll.Scatterv, dst, nil, root), nil, src))
}

// AllgathervIntoInit describes an [AllgathervInto] (MPI_Allgatherv_init).
func AllgathervIntoInit[T any](c *Comm, dst [][]T, src []T) Collective {
	return c.persist(withBlocks(buffers(coll.Allgatherv, nil, src, 0), dst, nil))
}

// AlltoallvIntoInit describes an [AlltoallvInto] (MPI_Alltoallv_init).
func AlltoallvIntoInit[T any](c *Comm, dst, src [][]T) Collective {
	return c.persist(withBlocks(buffers[T](coll.Alltoallv, nil, nil, 0), dst, src))
}

// AlltoallwInit describes a persistent [Comm.Alltoallw].
func (c *Comm) AlltoallwInit(dst, src []View) Collective {
	return c.persist(views(coll.Alltoallv, dst, src))
}
