package pt2pt

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

// A SendBuffer serves buffered sends (MPI_Bsend). Their copies are on Go's heap, where they cannot
// fragment, so the memory that a program attaches only sets a limit. The zero value is ready.
type SendBuffer struct {
	mu      sync.Mutex // comes before the lock of sends, whose callbacks run under it
	sends   Detached
	used    int
	failure error // of a send, for the next flush to report
}

// Send starts a send of a copy of data. The copy counts as cost bytes until the send has ended,
// and the only error is that the copies together would exceed the limit.
func (b *SendBuffer) Send(c *ch4.Comm, data datatype.Buffer, dest int, tag ch4.Tag, cost, limit int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cost > limit-b.used && len(b.sends.list) > 0 {
		poll(&b.sends.list[0].request)
		b.sends.Sweep()
	}
	if cost > limit-b.used {
		return fmt.Errorf("the message needs %d bytes, and %d are free of %d attached", cost, limit-b.used, limit)
	}
	b.used += cost
	b.sends.Add(c.Isend(Pack(data), dest, tag), Complete, func(err error) {
		b.used, b.failure = b.used-cost, cmp.Or(b.failure, err)
	})
	return nil
}

// StartFlush returns a function that waits for the sends that have been started so far, and
// returns the first error since the last flush.
func (b *SendBuffer) StartFlush() (wait func() error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var ends []<-chan struct{}
	for _, send := range b.sends.list {
		ends = append(ends, send.request.Done())
	}
	return func() (err error) {
		for _, end := range ends {
			<-end
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.sends.Sweep()
		err, b.failure = b.failure, nil
		return err
	}
}

// Pack returns a contiguous copy of what b holds.
func Pack(b datatype.Buffer) datatype.Buffer {
	copied := datatype.Bytes(make([]byte, b.Size))
	copied.Signature = b.Signature
	datatype.Copy(copied, b)
	return copied
}
