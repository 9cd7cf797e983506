package pt2pt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/tune"
)

// Detached holds operations under way that the program has no handle to, as after
// MPI_Request_free. They are collected now and then as others are added, so that a loop of such
// calls needs bounded memory. The zero value is empty.
type Detached struct {
	mu      sync.Mutex
	list    []detached
	sweepAt int // the length at which the list is next searched
}

type detached struct {
	request ch4.Request
	atExit  AtExit
	ended   func(error)
}

// An AtExit says what [Detached.Finish] does about an operation that has not ended.
type AtExit uint8

// The choices.
const (
	Complete AtExit = iota // wait for it
	Cancel                 // withdraw it if it is a receive that nothing has matched, or else wait
	Linger                 // wait for a while: it only tells other ranks of a bad argument
)

// Add takes over a request. If ended is not nil, a later Add or Sweep calls it with the result,
// on its caller's goroutine and with no lock held.
func (d *Detached) Add(r ch4.Request, atExit AtExit, ended func(error)) {
	if !r.Live() {
		return
	}
	d.mu.Lock()
	d.list = append(d.list, detached{r, atExit, ended})
	due := len(d.list) > d.sweepAt
	d.mu.Unlock()
	if due {
		d.Sweep()
	}
}

// Sweep collects the operations that have ended.
func (d *Detached) Sweep() {
	var over []detached
	d.mu.Lock()
	d.list = slices.DeleteFunc(d.list, func(x detached) bool {
		if !x.request.Ended() {
			return false
		}
		over = append(over, x)
		return true
	})
	d.sweepAt = 2 * len(d.list)
	d.mu.Unlock()
	for _, x := range over {
		_, err := x.request.Wait(context.Background())
		if x.ended != nil {
			x.ended(err)
		}
	}
}

// Finish sees the operations to their ends when the rank leaves its job, and drops their results.
func (d *Detached) Finish(ctx context.Context) {
	bounded, cancel := context.WithTimeout(ctx, tune.BadArgumentLinger)
	defer cancel()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, x := range d.list {
		switch {
		case x.atExit == Linger:
			_, _ = x.request.Wait(bounded)
		case x.atExit == Complete || !x.request.Cancel():
			_, _ = x.request.Wait(ctx)
		}
	}
	d.list = nil
}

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
		b.used = b.used - cost
		b.failure = cmp.Or(b.failure, err)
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
