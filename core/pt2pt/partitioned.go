package pt2pt

import (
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
	resume  func() // bound once, so that a transmission allocates nothing

	mu sync.Mutex
	// The receive of the channel. The first transmission collects it, and keeps its error.
	pairing ch4.Request
	failure error
	held    bool // the communicator is kept open until the first transmission has ended
	task    ch4.Task
	sending ch4.Request
	ready   []bool
	missing int  // partitions; 0 unless it has been started
	used    bool // there has been a transmission
}

// NewPartitionedSend sets up a send of data in n partitions (MPI_Psend_init).
func NewPartitionedSend(c *ch4.Comm, data datatype.Buffer, n, dest, tag int) *PartitionedSend {
	s := &PartitionedSend{comm: c, data: data, to: member(c, dest), ready: make([]bool, n)}
	s.data.Signature = datatype.Any
	s.resume = s.lockAndTransmit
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
	if !s.used {
		// The program may free the request and the communicator meanwhile. If the hold fails, so does the send.
		s.used, s.held = true, s.comm.Hold(ch4.Partitioned) == nil
	}
	s.transmit()
}

func (s *PartitionedSend) lockAndTransmit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transmit()
}

// transmit goes as far as it can without waiting, and is resumed when it can go on.
func (s *PartitionedSend) transmit() {
	var ended bool
	if s.pairing.Live() {
		if ended, s.failure = s.task.Follow(&s.pairing, s.resume); !ended {
			return
		}
	}
	err := s.failure
	if err == nil {
		if !s.sending.Live() {
			s.sending = s.comm.IsendOrDone(s.data, s.to, ch4.Partitioned.Tag(s.channel))
		}
		if ended, err = s.task.Follow(&s.sending, s.resume); !ended {
			return
		}
	}
	if s.held {
		s.held = false
		s.comm.Release()
	}
	s.task.End(ch4.Status{}, err)
}

// Free leaves the receiver's message to d, if no transmission has taken it.
func (s *PartitionedSend) Free(d *Detached) {
	if !s.used {
		d.Add(s.pairing, Cancel, nil)
	}
}
