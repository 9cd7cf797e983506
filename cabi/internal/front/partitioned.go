package front

import (
	"math"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
)

// partitions is the extension of a partitioned request.
type partitions struct {
	count int
	send  *pt2pt.PartitionedSend // nil at the receiver
}

func partitionedBuffer(base abi.Address, n, count int, t *mpiType) (datatype.Buffer, error) {
	if n < 0 || count < 0 || n > 0 && count > math.MaxInt/n {
		return datatype.Buffer{}, abi.ErrCount.Errorf("%d partitions of %d elements", n, count)
	}
	return data{base, n * count, t.handle}.buffer()
}

func psendInit(
	base abi.Address, n, count int, t *mpiType, dest int, tag ch4.Tag, c *comm,
) (abi.Handle, error) {
	b, err := partitionedBuffer(base, n, count, t)
	if err != nil {
		return 0, err
	}
	send := pt2pt.NewPartitionedSend(c.Comm.Comm, b, n, dest, int(tag))
	return newPersistent(c, collectiveRequest, &extension{
		partitions: &partitions{n, send},
		start:      func() (ch4.Request, error) { return send.Start(), nil },
		release: func() error {
			send.Free(&detached)
			return nil
		},
	})
}

func precvInit(
	base abi.Address, n, count int, t *mpiType, source int, tag ch4.Tag, c *comm,
) (abi.Handle, error) {
	b, err := partitionedBuffer(base, n, count, t)
	if err != nil {
		return 0, err
	}
	start := pt2pt.PartitionedRecv(c.Comm.Comm, b, source, int(tag), &detached)
	return newPersistent(c, collectiveRequest, &extension{
		partitions: &partitions{count: n},
		start:      func() (ch4.Request, error) { return start(), nil },
		report: func(_ ch4.Status, status *abi.Status) error {
			if status != nil {
				status.Source, status.Tag = int32(programRank(source)), int32(tag)
				status.Error = int32(abi.Success)
			}
			return nil
		},
	})
}

func (r *request) checkPartition(partition int, sending bool) error {
	switch {
	case r.extension == nil || r.partitions == nil || sending != (r.partitions.send != nil):
		return abi.ErrRequest.Errorf("it is not that side of a partitioned transfer")
	case uint(partition) >= uint(r.partitions.count):
		return abi.ErrArg.Errorf("there is no partition %d among %d", partition, r.partitions.count)
	}
	return nil
}

func pready(partition int, r *request) error {
	if err := r.checkPartition(partition, true); err != nil {
		return err
	}
	return r.partitions.send.Ready(partition)
}

func preadyRange(low, high int, r *request) (err error) {
	for partition := low; partition <= high && err == nil; partition++ {
		err = pready(partition, r)
	}
	return err
}

func preadyList(n int, partitions array, r *request) error {
	err := checkArray(partitions.at, n)
	for i := 0; i < n && err == nil; i++ {
		err = pready(partitions.get(i), r)
	}
	return err
}

func parrived(h abi.Handle, partition int) (bool, error) {
	r, err := findActive(h)
	if r == nil {
		return true, err
	}
	if err := r.checkPartition(partition, false); err != nil {
		return false, r.scope.blame(err)
	}
	_, ended, err := r.inner.Peek()
	return ended, r.scope.blame(err)
}
