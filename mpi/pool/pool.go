// Package pool farms out tasks from one rank to the others.
//
//	err := pool.Run(ctx, world, render, func(p *pool.Pool[Scene, Image]) error {
//		for image, err := range p.Map(ctx, scenes) {
//			...
//		}
//		return nil
//	})
//
// Tasks and results may be of any type that package obj can send. A worker runs one task at
// a time. If it dies, its task runs again elsewhere, so a task should be safe to repeat; under
// mpiexec, pass -keep-going to let the job outlive a rank.
package pool

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// The driver has a goroutine for each worker, which takes tasks from one channel:
//
//	task             ->      the worker counts them from 1
//	cancel (number)  ->      perhaps
//	                 <-      result, always
//	cancel (stop)    ->      when the pool closes
const (
	tagTask mpi.Tag = iota
	tagResult
	tagCancel

	stop = 0
	// A task that this many workers have died of is given up.
	maxDeaths = 3
	// grownVar marks the processes that Grow starts.
	grownVar = "METHANE_POOL_WORKER"
)

// A Pool hands tasks to workers. Its methods are safe from many goroutines.
type Pool[In, Out any] struct {
	comm  *mpi.Comm
	apply applier
	tasks chan *task

	life     context.Context // Run's
	open     context.Context // which also ends when drive returns
	stewards sync.WaitGroup

	mu        sync.Mutex
	workers   int
	stopLocal context.CancelFunc // non-nil while the driver does the work itself
	closed    bool
}

type task struct {
	ctx    context.Context
	index  int
	input  *codec.Scratch // until it ends
	result *codec.Scratch
	err    error
	deaths int
	done   chan<- *task // which has room
}

func (t *task) end(result *codec.Scratch, err error) {
	t.input.Release()
	t.input, t.result, t.err = nil, result, err
	t.done <- t
}

var errClosed = fault.Closed.Errorf("pool: the function that drove the pool has returned")

// grown is whether this process was started by Grow, and has not yet served.
var grown atomic.Bool

func init() {
	grown.Store(os.Getenv(grownVar) != "")
	os.Unsetenv(grownVar) // it is not for this process's own children
}

// Run is collective over c: rank 0 calls drive, and the other ranks apply work to tasks until
// drive returns. The contexts of tasks that are then still running end, and Run waits for
// them. Rank 0 gets drive's error, and the others an error only if they lose rank 0.
//
// While there is no other rank, rank 0 does the work itself. In a process that [Pool.Grow]
// has started, the first Run makes every rank a worker of that pool.
func Run[In, Out any](ctx context.Context, c *mpi.Comm, work func(context.Context, In) (Out, error), drive func(*Pool[In, Out]) error) error {
	if c == nil || c.IsInter() {
		return fault.Arg.Errorf("pool: an intracommunicator is needed")
	}
	if err := errors.Join(codec.Check[In](), codec.Check[Out]()); err != nil {
		return fmt.Errorf("pool: %w", err)
	}
	parent := c.Session().Parent()
	joins := parent != nil && grown.Swap(false)
	if work == nil || drive == nil && c.Rank() == 0 && !joins {
		err := fault.Arg.Errorf("pool: work or drive is nil")
		c.Revoke(err)
		return err
	}
	if joins {
		return errors.Join(serve(ctx, parent, encoded(work, parent.Rank())), parent.Disconnect(ctx))
	}
	private, err := c.Dup(ctx)
	if err != nil {
		return err
	}
	defer private.Close()
	if c.Rank() > 0 {
		return serve(ctx, private, encoded(work, c.Rank()))
	}

	open, closePool := context.WithCancelCause(ctx)
	p := &Pool[In, Out]{comm: c, apply: encoded(work, 0), tasks: make(chan *task), life: ctx, open: open}
	defer func() {
		closePool(errClosed)
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		p.stewards.Wait()
	}()
	p.hire(private, 1, c.Size(), func() {})
	return drive(p)
}

// Workers returns how many processes take tasks, not counting rank 0 or those known to have died.
func (p *Pool[In, Out]) Workers() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.workers
}

// Grow spawns cmd, and adds its ranks to the workers. The program, which is this one if
// cmd.Path is empty, must call [Run] with the same types. Its own world is a new one, so
// whatever only the driver should do belongs in drive.
func (p *Pool[In, Out]) Grow(ctx context.Context, cmd mpi.Cmd) error {
	if err := context.Cause(p.open); err != nil {
		return err
	}
	cmd.Env = append(slices.Clip(cmd.Env), grownVar+"=1")
	// A spawn that is interrupted revokes its communicator, so that must be our own.
	self, err := p.comm.Session().Comm(ctx, mpi.PsetSelf, "pool")
	if err != nil {
		return err
	}
	defer self.Close()
	children, err := self.Spawn(ctx, 0, cmd)
	if err != nil {
		return err
	}
	// Nothing is left to tell of a failure to close: every task has had its result.
	release := func() { _ = children.Close() }
	if !p.hire(children, 0, children.RemoteSize(), release) {
		release()
		return errClosed
	}
	return nil
}

// hire starts a steward for each of the ranks from first to before end, and calls release after the last.
func (p *Pool[In, Out]) hire(c *mpi.Comm, first, end int, release func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	var crew sync.WaitGroup
	for rank := first; rank < end; rank++ {
		crew.Go(func() { p.steward(c, rank) })
	}
	p.stewards.Go(func() {
		crew.Wait()
		release()
	})
	p.recount(end - first)
	return true
}

// recount has the driver work if and only if nobody else does. The caller holds mu.
func (p *Pool[In, Out]) recount(change int) {
	p.workers += change
	switch {
	case p.workers == 0 && p.stopLocal == nil && !p.closed:
		var needed context.Context
		needed, p.stopLocal = context.WithCancel(p.open)
		p.stewards.Go(func() { p.workLocally(needed) })
	case p.workers > 0 && p.stopLocal != nil:
		p.stopLocal()
		p.stopLocal = nil
	}
}

// next returns a task that is still wanted, or nil when ctx ends.
func (p *Pool[In, Out]) next(ctx context.Context) *task {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case t := <-p.tasks:
			if t.isWanted() {
				return t
			}
		}
	}
	return nil
}

// waiting is next without the wait.
func (p *Pool[In, Out]) waiting() *task {
	select {
	case t := <-p.tasks:
		if t.isWanted() {
			return t
		}
	default:
	}
	return nil
}

// isWanted ends the task if its context has ended.
func (t *task) isWanted() bool {
	if t.ctx.Err() == nil {
		return true
	}
	t.end(nil, context.Cause(t.ctx))
	return false
}

func (p *Pool[In, Out]) workLocally(needed context.Context) {
	for t := p.next(needed); t != nil; t = p.next(needed) {
		if t.deaths > 1 { // too likely to take the driver along
			t.end(nil, t.err)
		} else {
			t.end(p.apply(t.ctx, t.input.Data), nil)
		}
	}
}

// steward feeds one worker until the pool closes or the worker is lost.
func (p *Pool[In, Out]) steward(c *mpi.Comm, rank int) {
	// A result is handed over only once the worker has its next task, if one is waiting, so
	// that the worker is not idle while the program takes the one and makes another.
	var last *task
	var result *codec.Scratch
	handOver := func() {
		if last != nil {
			last.end(result, nil)
			last = nil
		}
	}
	for number := uint64(1); ; number++ {
		t := p.waiting()
		if t == nil {
			handOver()
			if t = p.next(p.open); t == nil {
				break
			}
		}
		err := mpi.Send(p.life, c, t.input.Data, rank, tagTask)
		if last != nil {
			handOver()
			runtime.Gosched() // or the program would wait for another thread, while this one polls
		}
		if err == nil {
			result, err = p.await(c, rank, number, t)
		}
		if err == nil {
			last = t
			continue
		}
		if p.life.Err() != nil {
			t.end(nil, context.Cause(p.life))
			break
		}
		p.mu.Lock()
		p.recount(-1)
		p.mu.Unlock()
		p.retry(t, err)
		return
	}
	// Sending to a worker that has died since its last task fails, and that is just as good.
	if err := mpi.SendValue[uint64](p.life, c, stop, rank, tagCancel); p.life.Err() != nil {
		c.Revoke(errors.Join(err, context.Cause(p.life)))
	}
}

// await returns the result of a task that has been sent, and passes its cancellation on.
func (p *Pool[In, Out]) await(c *mpi.Comm, rank int, number uint64, t *task) (_ *codec.Scratch, err error) {
	cancelled := make(chan struct{})
	unwatch := context.AfterFunc(t.ctx, func() {
		_ = mpi.SendValue(p.life, c, number, rank, tagCancel) // if it fails, so does the receive
		close(cancelled)
	})
	result := codec.NewScratch()
	result.Data, _, err = mpi.RecvAppend(p.life, c, result.Data, rank, tagResult)
	if !unwatch() {
		<-cancelled // so that stop is the last message
	}
	if err != nil { // only now may the task be to blame
		t.deaths++
	}
	return result, err
}

func (p *Pool[In, Out]) retry(t *task, cause error) {
	t.err = fmt.Errorf("pool: %d workers were lost while running the task: %w", t.deaths, cause)
	if t.deaths >= maxDeaths {
		t.end(nil, t.err)
		return
	}
	select {
	case p.tasks <- t:
	case <-t.ctx.Done():
		t.end(nil, context.Cause(t.ctx))
	}
}
