package pt2pt

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A partitioned transfer goes as one message, when its last partition is ready. The two sides
// pair up in the order in which they were made: the receiver picks a channel number, and sends it
// under the program's tag.
//
//	sender                       receiver
//	         <-  channel number  once, at context offset Pairing with the program's tag
//	data     ->                  for each start, at Partitioned with the channel as its tag

var lastChannel atomic.Uint64

// member returns the index by which the runtime's own context offsets know a peer.
func member(c *ch4.Comm, rank int) int {
	if rank == ch4.ProcNull {
		return rank
	}
	return c.Remote().Start + rank
}

// PartitionedRecv sets up the receiving side (MPI_Precv_init), and returns the function that
// starts it. The message to the sender is left to d.
func PartitionedRecv(c *ch4.Comm, data datatype.Buffer, source, tag int, d *Detached) (start func() ch4.Request) {
	channel := lastChannel.Add(1)
	from := member(c, source)
	data.Signature = datatype.Any
	d.Add(c.Isend(datatype.Bytes(mem.BytesOf(&channel)), from, ch4.Pairing.Tag(uint64(tag))), Complete, nil)
	return func() ch4.Request { return c.Irecv(data, from, ch4.Partitioned.Tag(channel)) }
}

// A PartitionedSend is the sending side. Its partitions may be made ready from any goroutine.
type PartitionedSend struct {
	comm    *ch4.Comm
	data    datatype.Buffer
	to      int
	channel uint64
	// The receive of the channel. The first transmission collects it, and keeps its error.
	pairing ch4.Request
	failure error

	mu      sync.Mutex
	task    ch4.Task
	ready   []bool
	missing int  // partitions; 0 unless it has been started
	used    bool // there has been a transmission
}

// NewPartitionedSend sets up a send of data in n partitions (MPI_Psend_init).
func NewPartitionedSend(c *ch4.Comm, data datatype.Buffer, n, dest, tag int) *PartitionedSend {
	s := &PartitionedSend{comm: c, data: data, to: member(c, dest), ready: make([]bool, n)}
	s.data.Signature = datatype.Any
	s.pairing = c.Irecv(datatype.Bytes(mem.BytesOf(&s.channel)), s.to, ch4.Pairing.Tag(uint64(tag)))
	return s
}

// Start returns a request that ends when all partitions have been sent. The last one must have ended.
func (s *PartitionedSend) Start() (started ch4.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.task, started = s.comm.StartTask("partitioned send")
	clear(s.ready)
	s.missing = len(s.ready)
	s.transmitIfReady()
	return started
}

// Ready marks one of the n partitions (MPI_Pready). It does not block.
func (s *PartitionedSend) Ready(partition int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.missing == 0 || s.ready[partition] {
		return fault.Request.Errorf("partition %d is ready already, or the request has not been started", partition)
	}
	s.ready[partition] = true
	s.missing--
	s.transmitIfReady()
	return nil
}

func (s *PartitionedSend) transmitIfReady() {
	if s.missing > 0 {
		return
	}
	s.used = true
	task, sending := s.task, ch4.Request{}
	if ended(&s.pairing) {
		// A short message to a receiver that is known needs no goroutine.
		if sending = s.isend(); sending.Ended() {
			task.End(sending.Wait(context.Background()))
			return
		}
	}
	// The program may free the request and the communicator meanwhile. If the hold fails, so does the send.
	held := s.comm.Hold(ch4.Partitioned) == nil
	go func() {
		if held {
			defer s.comm.Release()
		}
		if !sending.Live() {
			sending = s.isend()
		}
		task.End(sending.Wait(context.Background()))
	}()
}

// isend waits for the channel, and starts the send.
func (s *PartitionedSend) isend() ch4.Request {
	if s.pairing.Live() {
		_, s.failure = s.pairing.Wait(context.Background())
	}
	if s.failure != nil {
		return ch4.Failed(s.failure)
	}
	return s.comm.Isend(s.data, s.to, ch4.Partitioned.Tag(s.channel))
}

// Free leaves the receiver's message to d, if no transmission has taken it.
func (s *PartitionedSend) Free(d *Detached) {
	if !s.used {
		d.Add(s.pairing, Cancel, nil)
	}
}
