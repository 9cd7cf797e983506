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
// mpiexec, pass -keep-going to let the job outlive a rank. The task may be what killed the worker,
// so it fails with [mpi.ErrProcFailed] after three deaths, or when no worker is left.
package pool

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"runtime"
	"slices"
	"sync"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// The driver has a goroutine for each worker, which takes tasks from one channel:
//
//	                 <-      joined, if Grow has started the worker
//	task             ->      the worker counts them from 1
//	cancel (number)  ->      perhaps
//	                 <-      result, always
//	cancel (stop)    ->      when the pool closes
const (
	tagTask mpi.Tag = iota
	tagResult
	tagCancel
	tagJoined

	stop = 0
	// A task that this many workers have died of is given up.
	maxDeaths = 3
	// A send of a task that is no longer than this can only fail before the worker has any of it.
	eagerBytes = 8 << 10
)

// A Pool hands tasks to workers. Its methods are safe from many goroutines.
type Pool[In, Out any] struct {
	comm  *mpi.Comm
	id    identity
	apply applier
	tasks chan *task

	life        context.Context // Run's
	open        context.Context // which also ends when drive returns
	dispatchers sync.WaitGroup

	mu         sync.Mutex
	workers    int
	stopLocal  context.CancelFunc // non-nil while the driver does the work itself
	closed     bool
	lostInputs map[uint64]error // for the digest of each input that a worker was lost with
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

// Run is collective over c: rank 0 calls drive, and the other ranks apply work to tasks until
// drive returns. The contexts of tasks that are then still running end, and Run waits for
// them. Rank 0 gets drive's error, and the others an error only if they lose rank 0.
//
// While there is no other rank, rank 0 does the work itself, except on an input that a worker
// was lost with. [Pool.Grow] says what Run does in a process that it has started.
func Run[In, Out any](
	ctx context.Context,
	c *mpi.Comm,
	work func(context.Context, In) (Out, error),
	drive func(*Pool[In, Out]) error,
) error {
	if c == nil || c.IsInter() {
		return fault.Arg.Errorf("pool: an intracommunicator is needed")
	}
	if err := errors.Join(codec.Check[In](), codec.Check[Out]()); err != nil {
		return fmt.Errorf("pool: %w", err)
	}
	if work == nil {
		return refuse(c, "work")
	}
	id, apply := identify(c, work), encoded(work)
	if done, err := serveIfGrown(ctx, c, id, drive == nil, apply); done || err != nil {
		return err
	}
	if drive == nil && c.Rank() == 0 {
		return refuse(c, "drive")
	}
	private, err := c.Dup(ctx)
	if err != nil {
		return err
	}
	defer private.Close()
	if c.Rank() > 0 {
		return serve(ctx, private, apply)
	}

	open, closePool := context.WithCancelCause(ctx)
	p := &Pool[In, Out]{
		comm:       c,
		id:         id,
		apply:      apply,
		tasks:      make(chan *task),
		life:       ctx,
		open:       open,
		lostInputs: map[uint64]error{},
	}
	defer func() {
		closePool(errClosed)
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		p.dispatchers.Wait()
	}()
	p.addWorkers(private, 1, c.Size(), func() {})
	return drive(p)
}

func refuse(c *mpi.Comm, argument string) error {
	err := fault.Arg.Errorf("pool: %s is nil", argument)
	c.Revoke(err)
	return err
}

// Workers returns how many processes take tasks, not counting rank 0 or those known to have died.
func (p *Pool[In, Out]) Workers() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.workers
}

// addWorkers starts a dispatcher for each of the ranks from first to before end, and calls release
// when the last has ended. It reports false if the pool has closed.
func (p *Pool[In, Out]) addWorkers(c *mpi.Comm, first, end int, release func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	var group sync.WaitGroup
	for rank := first; rank < end; rank++ {
		group.Go(func() { p.dispatch(c, rank) })
	}
	p.dispatchers.Go(func() {
		group.Wait()
		release()
	})
	p.recount(end - first)
	return true
}

// recount changes the number of workers, and has the driver work if and only if there is none. The caller holds mu.
func (p *Pool[In, Out]) recount(change int) {
	p.workers += change
	switch {
	case p.workers == 0 && p.stopLocal == nil && !p.closed:
		var needed context.Context
		needed, p.stopLocal = context.WithCancel(p.open)
		p.dispatchers.Go(func() { p.workLocally(needed) })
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
		if err := p.earlierLoss(t); err != nil { // it may take the driver along
			t.end(nil, err)
		} else {
			t.end(p.apply(t.ctx, 0, t.input.Data), nil)
		}
	}
}

var digestSeed = maphash.MakeSeed()

func (t *task) digest() uint64 { return maphash.Bytes(digestSeed, t.input.Data) }

// earlierLoss returns the error of a worker that was lost with the task's input, or nil. That
// may have been in another task, since a program that gets an error is likely to try again.
func (p *Pool[In, Out]) earlierLoss(t *task) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.lostInputs) == 0 { // which spares the digest
		return nil
	}
	return p.lostInputs[t.digest()]
}

// dispatch feeds one worker until the pool closes or the worker is lost.
func (p *Pool[In, Out]) dispatch(c *mpi.Comm, rank int) {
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
		delivered, err := p.deliver(c, rank, t)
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
		p.workerLost(t, delivered, err)
		return
	}
	p.stopWorker(c, rank)
}

// deliver sends a task, and reports whether it may have reached the worker. A long one can kill
// it, for want of memory, before the send has ended.
func (p *Pool[In, Out]) deliver(c *mpi.Comm, rank int, t *task) (delivered bool, err error) {
	risky := len(t.input.Data) > eagerBytes && !slices.Contains(c.Failed(), rank)
	err = mpi.Send(p.life, c, t.input.Data, rank, tagTask)
	return err == nil || risky, err
}

// stopWorker tells a worker to stop. If it has died since its last task that fails, which is just as good.
func (p *Pool[In, Out]) stopWorker(c *mpi.Comm, rank int) {
	err := mpi.SendValue[uint64](p.life, c, stop, rank, tagCancel)
	if p.life.Err() != nil {
		c.Revoke(errors.Join(err, context.Cause(p.life)))
	}
}

// await returns the result of a task that has been sent, and passes its cancellation on.
func (p *Pool[In, Out]) await(c *mpi.Comm, rank int, number uint64, t *task) (_ *codec.Scratch, err error) {
	cancelled := make(chan struct{})
	unlink := context.AfterFunc(t.ctx, func() {
		_ = mpi.SendValue(p.life, c, number, rank, tagCancel) // if it fails, so does the receive
		close(cancelled)
	})
	result := codec.NewScratch()
	result.Data, _, err = mpi.RecvAppend(p.life, c, result.Data, rank, tagResult)
	if !unlink() {
		<-cancelled // so that stop is the last message
	}
	return result, err
}

// workerLost gives up a worker, and has its task run elsewhere. The task is suspected only if it was delivered.
func (p *Pool[In, Out]) workerLost(t *task, delivered bool, cause error) {
	p.mu.Lock()
	if delivered {
		t.deaths++
		cause = fmt.Errorf("pool: the task may have killed its worker (%d lost): %w", t.deaths, cause)
		p.lostInputs[t.digest()] = cause
	}
	p.recount(-1)
	p.mu.Unlock()
	if t.deaths >= maxDeaths {
		t.end(nil, cause)
		return
	}
	select {
	case p.tasks <- t:
	case <-t.ctx.Done():
		t.end(nil, context.Cause(t.ctx))
	}
}
