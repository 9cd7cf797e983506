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
	"sync"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// A Pool hands tasks to workers. Its methods are safe from many goroutines.
type Pool[In, Out any] struct {
	comm      *mpi.Comm
	id        identity
	scheduler *scheduler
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
	s := &scheduler{apply: apply, life: ctx, open: open, lostInputs: map[uint64]error{}}
	if !s.addWorkers(private, 1, c.Size(), func() {}) { // ctx has ended
		private.Revoke(context.Cause(ctx))
	}
	var closing sync.WaitGroup
	defer closing.Wait()
	defer closePool(errClosed)
	closing.Go(func() { // so that the workers leave when ctx ends, whatever drive does
		<-open.Done()
		s.close()
	})
	return drive(&Pool[In, Out]{c, id, s})
}

func refuse(c *mpi.Comm, argument string) error {
	err := fault.Arg.Errorf("pool: %s is nil", argument)
	c.Revoke(err)
	return err
}

// Workers returns how many processes take tasks, not counting rank 0 or those known to have died.
func (p *Pool[In, Out]) Workers() int {
	p.scheduler.mu.Lock()
	defer p.scheduler.mu.Unlock()
	return p.scheduler.workers
}
