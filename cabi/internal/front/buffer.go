package front

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

// A sendBuffer serves buffered sends. Their copies are on Go's heap, where they cannot
// fragment, and the memory that the program attached only sets the limit.
type sendBuffer struct {
	mu       sync.Mutex
	attached bool
	base     abi.Address
	size     int
	used     int
	sends    []bufferedSend
	sweepAt  int
	failure  error // of a send, for the next flush to report
}

type bufferedSend struct {
	request ch4.Request
	cost    int
}

// buffered is the part of an object to which a buffer can be attached.
type buffered struct{ buffer sendBuffer }

type hasBuffer interface{ attachedBuffer() *sendBuffer }

func (b *buffered) attachedBuffer() *sendBuffer { return &b.buffer }

var process buffered

func (s *sendBuffer) inUse() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attached
}

func (c *comm) sendBuffer() *sendBuffer {
	switch {
	case c.buffer.inUse():
		return &c.buffer
	case c.session != nil && c.session.buffer.inUse():
		return &c.session.buffer
	}
	return &process.buffer
}

func attachBuffer(object hasBuffer, base abi.Address, size int) error {
	s := object.attachedBuffer()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.attached:
		return abi.ErrBuffer.Errorf("one is attached already")
	case base == abi.BufferAutomatic:
		size = 0
	case size < 0 || size > 0 && base.Special():
		return abi.ErrBuffer.Errorf("%d bytes at address %#x", size, uintptr(base))
	}
	s.attached, s.base, s.size = true, base, size
	return nil
}

func detachBuffer(object hasBuffer) (base abi.Address, size int, err error) {
	s := object.attachedBuffer()
	err = s.flush()
	s.mu.Lock()
	defer s.mu.Unlock()
	base, size = s.base, s.size
	s.attached, s.base, s.size = false, 0, 0
	return base, size, err
}

func (s *sendBuffer) send(c *comm, b datatype.Buffer, dest int, tag ch4.Tag) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	cost, limit := b.Size+abi.BsendOverhead, s.size
	if s.base == abi.BufferAutomatic {
		limit = math.MaxInt
	}
	if s.used+cost > limit || len(s.sends) > s.sweepAt {
		s.sweep()
	}
	if s.used+cost > limit {
		return abi.ErrBuffer.Errorf("the message needs %d bytes, and %d are free of %d attached", cost, limit-s.used, limit)
	}
	s.used += cost
	s.sends = append(s.sends, bufferedSend{c.Isend(packed(b), dest, tag), cost})
	return nil
}

// sweep forgets the sends that have ended.
func (s *sendBuffer) sweep() {
	if len(s.sends) > 0 {
		_, _, _ = s.sends[0].request.Peek() // to poll
	}
	s.sends = slices.DeleteFunc(s.sends, func(b bufferedSend) bool {
		if !b.request.Ended() {
			return false
		}
		_, err := b.request.Wait(forever)
		s.used, s.failure = s.used-b.cost, cmp.Or(s.failure, err)
		return true
	})
	s.sweepAt = 2 * len(s.sends)
}

// pending returns a channel for each send under way, which is closed when it ends.
func (s *sendBuffer) pending() (ends []<-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep()
	for _, b := range s.sends {
		ends = append(ends, b.request.Done())
	}
	return ends
}

func (s *sendBuffer) await(ends []<-chan struct{}) (err error) {
	for _, end := range ends {
		<-end
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep()
	err, s.failure = s.failure, nil
	return err
}

func (s *sendBuffer) flush() error { return s.await(s.pending()) }

func flushBuffer(object hasBuffer) error { return object.attachedBuffer().flush() }

func iflushBuffer(object hasBuffer) (abi.Handle, error) {
	r, err := currentRank()
	if err != nil {
		return 0, err
	}
	s := object.attachedBuffer()
	ends := s.pending()
	task, started := r.self.StartTask("flush")
	go func() { task.End(ch4.Status{}, s.await(ends)) }()
	return newRequest(nil, started, sendRequest)
}
