package pool

import (
	"context"
	"fmt"
	"hash/maphash"

	"github.com/methane/methane/internal/fifo"
	"github.com/methane/methane/mpi/internal/codec"
)

// A task is queued, then runs on a worker or on the driver, and then has ended. If its worker is
// lost, it is queued again.
type task struct {
	client *client
	index  int
	input  *codec.Scratch // until it ends
	result *codec.Scratch
	err    error
	deaths int
}

// newTask returns one that has an error if its input cannot be encoded.
func newTask[In any](c *client, in In, index int) *task {
	t := &task{client: c, index: index, input: codec.NewScratch()}
	if err := codec.Put(t.input, in); err != nil {
		t.err = fmt.Errorf("pool: %w", err)
	}
	return t
}

func (t *task) isWanted() bool { return t.client.ctx.Err() == nil }

var digestSeed = maphash.MakeSeed()

func (t *task) digest() uint64 { return maphash.Bytes(digestSeed, t.input.Data) }

// A client is one call of Do, or one loop over Map. The scheduler's lock guards all but its ctx.
type client struct {
	ctx             context.Context // which also ends when the pool closes
	queued, running int             // of its tasks; running counts only those on workers
	ended           fifo.Queue[*task]

	// Its goroutine waits until the interval has ended, which is how others wake it.
	interval    context.Context
	endInterval context.CancelFunc
	isWaiting   bool
	goal        goal
}

// A goal is what a client waits for.
type goal uint8

const (
	untilResult goal = iota // one of its tasks has ended
	untilRoom               // that, or none of them is queued
)

// beginWait returns a context that ends with the client's, or at the next wake.
func (c *client) beginWait() context.Context {
	if c.interval == nil {
		c.interval, c.endInterval = context.WithCancel(c.ctx)
	}
	c.isWaiting = true
	return c.interval
}

// wake has the client look at the scheduler again, if it is waiting.
func (c *client) wake() {
	if c.isWaiting {
		c.endInterval()
		c.interval, c.isWaiting = nil, false
	}
}
