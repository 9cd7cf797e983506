package front

import (
	"context"
	"encoding/binary"
	"math"
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

// A partitioned transfer goes as one message, when its last partition is ready. The two
// sides pair up in the order in which they were made: the receiver picks a channel, and
// names it in a message with the program's tag.
//
//	      <-  Pairing plane, the program's tag: channel
//	data  ->  Partitioned plane, the channel as its tag
type partitions struct {
	count int
	send  func(ch4.Task) // nil at the receiver

	mu      sync.Mutex
	task    ch4.Task
	ready   []bool
	missing int
	used    bool // a message has been sent
}

func (c *comm) checkPartitioned(base abi.Address, n, count int, t *mpiType, rank, tag int) (datatype.Buffer, error) {
	if n < 0 || count < 0 || n > 0 && count > math.MaxInt/n {
		return datatype.Buffer{}, abi.ErrCount.Errorf("%d partitions of %d elements", n, count)
	}
	return c.checkSend(data{base, n * count, t.handle}, rank, tag)
}

// member returns the index by which the other planes know a peer.
func (c *comm) member(rank int) int {
	if rank == abi.ProcNull {
		return ch4.ProcNull
	}
	return c.Remote().Start + rank
}

func psendInit(base abi.Address, n, count int, t *mpiType, dest, tag int, c *comm) (abi.Handle, error) {
	b, err := c.checkPartitioned(base, n, count, t, dest, tag)
	if err != nil {
		return 0, err
	}
	b.Signature = datatype.Any
	name := make([]byte, channelBytes)
	pairing := c.Irecv(datatype.Bytes(name), c.member(dest), ch4.Pairing.Tag(uint64(tag)))
	paired := sync.OnceValue(func() error {
		_, err := pairing.Wait(context.Background())
		return err
	})
	transmit := func() ch4.Request {
		if err := paired(); err != nil {
			return ch4.Failed(err)
		}
		return c.Isend(b, c.member(dest), ch4.Partitioned.Tag(binary.LittleEndian.Uint64(name)))
	}
	p := &partitions{count: n, ready: make([]bool, n)}
	p.send = func(task ch4.Task) {
		// Pready must not block, but a short message to a receiver that is known needs no goroutine.
		var sending ch4.Request
		p.used = true
		if !pairing.Live() || pairing.Ended() {
			if sending = transmit(); sending.Ended() {
				task.End(sending.Wait(forever))
				return
			}
		}
		c.retain() // the request may be freed meanwhile
		go func() {
			defer c.release()
			if !sending.Live() {
				sending = transmit()
			}
			task.End(sending.Wait(context.Background()))
		}()
	}
	return c.newPersistent(collectiveRequest, &extension{
		partitions: p,
		start:      func() (ch4.Request, error) { return p.arm(c), nil },
		release: func() error {
			if !p.used { // the receiver's message is still to be taken
				orphans.add(pairing, true)
			}
			return nil
		},
	})
}

const channelBytes = 8

func (p *partitions) arm(c *comm) (started ch4.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.task, started = c.StartTask("partitioned send")
	clear(p.ready)
	if p.missing = p.count; p.missing == 0 {
		p.send(p.task)
	}
	return started
}

func precvInit(base abi.Address, n, count int, t *mpiType, source, tag int, c *comm) (abi.Handle, error) {
	b, err := c.checkPartitioned(base, n, count, t, source, tag)
	if err != nil {
		return 0, err
	}
	b.Signature = datatype.Any
	channel := c.channels.Add(1)
	name := binary.LittleEndian.AppendUint64(nil, channel)
	orphans.add(c.Isend(datatype.Bytes(name), c.member(source), ch4.Pairing.Tag(uint64(tag))), false)
	return c.newPersistent(collectiveRequest, &extension{
		partitions: &partitions{count: n},
		start:      func() (ch4.Request, error) { return c.Irecv(b, c.member(source), ch4.Partitioned.Tag(channel)), nil },
		report: func(_ ch4.Status, status *abi.Status) error {
			if status != nil {
				status.Source, status.Tag, status.Error = int32(source), int32(tag), int32(abi.Success)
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
	p := r.partitions
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.missing == 0 || p.ready[partition] {
		return abi.ErrRequest.Errorf("partition %d is ready already, or the request has not been started", partition)
	}
	p.ready[partition] = true
	if p.missing--; p.missing == 0 {
		p.send(p.task)
	}
	return nil
}

func preadyRange(low, high int, r *request) (err error) {
	for partition := low; partition <= high && err == nil; partition++ {
		err = pready(partition, r)
	}
	return err
}

func preadyList(n int, list array, r *request) error {
	partitions, err := list.read(n)
	for i := 0; i < len(partitions) && err == nil; i++ {
		err = pready(partitions[i], r)
	}
	return err
}

func parrived(h abi.Handle, partition int) (bool, error) {
	r, err := findActive(h)
	if r == nil {
		return true, err
	}
	if err := r.checkPartition(partition, false); err != nil {
		return false, r.sink.blame(err)
	}
	_, ended, err := r.inner.Peek()
	return ended, r.sink.blame(err)
}
