package pt2pt

import (
	"context"
	"slices"
	"sync"

	"github.com/methane/methane/ch4"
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

// Add takes over a request. If ended is not nil, a later Add calls it with the result,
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
		d.sweep()
	}
}

// sweep collects the operations that have ended.
func (d *Detached) sweep() {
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
