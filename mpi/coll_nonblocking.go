package mpi

// Nonblocking collectives advance by themselves. All ranks must start a communicator's
// collectives, blocking or not, in the same order, and they run in that order.

// Ibarrier starts a [Comm.Barrier] (MPI_Ibarrier).
func (c *Comm) Ibarrier() Request { return c.BarrierInit().Start() }

// Ibcast starts a [Bcast] (MPI_Ibcast).
func Ibcast[T any](c *Comm, buf []T, root int) Request {
	return BcastInit(c, buf, root).Start()
}

// Ireduce starts a [Reduce] (MPI_Ireduce).
func Ireduce[T any](c *Comm, dst, src []T, op Op[T], root int) Request {
	return ReduceInit(c, dst, src, op, root).Start()
}

// Iallreduce starts an [Allreduce] (MPI_Iallreduce).
func Iallreduce[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return AllreduceInit(c, dst, src, op).Start()
}

// Iscan starts a [Scan] (MPI_Iscan).
func Iscan[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return ScanInit(c, dst, src, op).Start()
}

// Iexscan starts an [Exscan] (MPI_Iexscan).
func Iexscan[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return ExscanInit(c, dst, src, op).Start()
}

// IreduceScatter starts a [ReduceScatter] (MPI_Ireduce_scatter_block).
func IreduceScatter[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return ReduceScatterInit(c, dst, src, op).Start()
}

// IreduceScatterv starts a [ReduceScatterv] (MPI_Ireduce_scatter).
func IreduceScatterv[T any](c *Comm, dst, src []T, op Op[T]) Request {
	return ReduceScattervInit(c, dst, src, op).Start()
}

// Igather starts a [Gather] (MPI_Igather).
func Igather[T any](c *Comm, dst, src []T, root int) Request {
	return GatherInit(c, dst, src, root).Start()
}

// Iscatter starts a [Scatter] (MPI_Iscatter).
func Iscatter[T any](c *Comm, dst, src []T, root int) Request {
	return ScatterInit(c, dst, src, root).Start()
}

// Iallgather starts an [Allgather] (MPI_Iallgather).
func Iallgather[T any](c *Comm, dst, src []T) Request {
	return AllgatherInit(c, dst, src).Start()
}

// Ialltoall starts an [Alltoall] (MPI_Ialltoall).
func Ialltoall[T any](c *Comm, dst, src []T) Request {
	return AlltoallInit(c, dst, src).Start()
}

// IgathervInto starts a [GathervInto] (MPI_Igatherv).
func IgathervInto[T any](c *Comm, dst [][]T, src []T, root int) Request {
	return GathervIntoInit(c, dst, src, root).Start()
}

// IscattervInto starts a [ScattervInto] (MPI_Iscatterv).
func IscattervInto[T any](c *Comm, dst []T, src [][]T, root int) Request {
	return ScattervIntoInit(c, dst, src, root).Start()
}

// IallgathervInto starts an [AllgathervInto] (MPI_Iallgatherv).
func IallgathervInto[T any](c *Comm, dst [][]T, src []T) Request {
	return AllgathervIntoInit(c, dst, src).Start()
}

// IalltoallvInto starts an [AlltoallvInto] (MPI_Ialltoallv).
func IalltoallvInto[T any](c *Comm, dst, src [][]T) Request {
	return AlltoallvIntoInit(c, dst, src).Start()
}
