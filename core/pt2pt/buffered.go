package pt2pt

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fifo"
)

// A SendBuffer serves buffered sends (MPI_Bsend). Their copies are on Go's heap, where they cannot
// fragment, so the memory that a program attaches only sets a limit. The zero value is ready.
type SendBuffer struct {
	mu      sync.Mutex // never held during a poll that runs handlers, since resume takes it
	sends   fifo.Queue[bufferedSend]
	count   uint64 // of all that have been queued
	sweepAt int    // the length at which the sends are next searched
	used    int
	failure error // of a send, for the next flush to report
	flushes fifo.Queue[flush]
	resume  func() // bound once, so that a flush allocates nothing
}

type bufferedSend struct {
	request ch4.Request
	data    *datatype.Scratch
	number  uint64
	cost    int
}

// A flush ends when the sends up to a number have.
type flush struct {
	task ch4.Task
	last uint64
}

// Send starts a send of a copy of data. The copy counts as cost bytes until the send has ended,
// and the only error is that the copies together would exceed the limit.
func (b *SendBuffer) Send(c *ch4.Comm, data datatype.Buffer, dest int, tag ch4.Tag, cost, limit int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if cost > limit-b.used && b.sends.Len() > 0 {
		oldest := b.sends.Front().request
		b.mu.Unlock()
		poll(&oldest)
		b.mu.Lock()
		b.sweep()
	}
	if cost > limit-b.used {
		return fmt.Errorf("the message needs %d bytes, and %d are free of %d attached", cost, limit-b.used, limit)
	}
	copied := datatype.Packed(data)
	started := c.IsendOrDone(copied.Buffer, dest, tag)
	if !started.Live() {
		copied.Release()
		return nil
	}
	b.used += cost
	b.count++
	b.sends.Push(bufferedSend{started, copied, b.count, cost})
	if b.sends.Len() > b.sweepAt {
		b.sweep()
	}
	return nil
}

// sweep collects the sends that have ended.
func (b *SendBuffer) sweep() {
	for range b.sends.Len() {
		send := b.sends.Pop()
		if !send.request.Ended() {
			b.sends.Push(send)
			continue
		}
		_, _, err := send.request.Test()
		b.retire(send, err)
	}
	b.sweepAt = 2 * b.sends.Len()
}

func (b *SendBuffer) retire(send bufferedSend, err error) {
	send.data.Release()
	b.used -= send.cost
	b.failure = cmp.Or(b.failure, err)
}

// Flush returns a request on c that ends when the sends that have been started so far have, with
// the first error since the last flush.
func (b *SendBuffer) Flush(c *ch4.Comm) ch4.Request {
	task, request := c.StartTask("flush")
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.resume == nil {
		b.resume = b.lockAndAdvance
	}
	b.flushes.Push(flush{task, b.count})
	b.advance()
	return request
}

func (b *SendBuffer) lockAndAdvance() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance()
}

// advance ends the flushes that have nothing left to wait for. The next one follows the oldest send.
func (b *SendBuffer) advance() {
	for b.flushes.Len() > 0 {
		first := b.flushes.Front()
		if b.sends.Len() == 0 || b.sends.Front().number > first.last {
			b.flushes.Pop().task.End(ch4.Status{}, b.failure)
			b.failure = nil
			continue
		}
		ended, err := first.task.Follow(&b.sends.Front().request, b.resume)
		if !ended {
			return
		}
		b.retire(b.sends.Pop(), err)
	}
}
