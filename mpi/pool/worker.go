package pool

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// This file is the driver's end of the messages to and from a worker. The other end is in serve.go.
//
//	                 <-      joined, if Grow has started the worker
//	task             ->      the worker counts them from 1
//	cancel (number)  ->      perhaps, and perhaps late
//	                 <-      result, always
//	cancel (stop)    ->      when the pool closes
const (
	tagTask mpi.Tag = iota
	tagResult
	tagCancel
	tagJoined

	stop = 0
	// A send of a task that is no longer than this can only fail before the worker has any of it.
	eagerBytes = 8 << 10
)

var errUnasked = fault.Type.Errorf("pool: a worker sent a result without a task")

// A crew is the workers that came together.
type crew struct {
	comm       *mpi.Comm
	left       int // members
	cancelling sync.WaitGroup
	release    func()
}

func (c *crew) disband() {
	c.cancelling.Wait()
	c.release()
}

// A worker is what the driver knows of one.
type worker struct {
	crew   *crew
	rank   int
	number uint64         // of its latest task
	result *codec.Scratch // which its posted receive fills
	assignment
}

// An assignment is a task that is on its way to a worker, or there. It is zero while the worker is idle.
type assignment struct {
	task *task
	send mpi.Request
	// A long task can kill the worker, for want of memory, before the send has ended.
	mayKill bool
}

// start does not wait for the worker, so that others can have their tasks meanwhile.
func (w *worker) start(t *task) {
	c := w.crew.comm
	w.number++
	w.task = t
	w.mayKill = len(t.input.Data) > eagerBytes && !slices.Contains(c.Failed(), w.rank)
	w.send = mpi.Isend(c, t.input.Data, w.rank, tagTask)
}

// finishSend reports whether the task may have reached the worker. That has answered or is lost, so
// the send has ended, or is about to.
func (a *assignment) finishSend() (delivered bool) {
	_, err := a.send.Wait(context.Background())
	return err == nil || a.mayKill
}

// receive posts the receive of the next result.
func (w *worker) receive() mpi.Request {
	w.result = codec.NewScratch()
	return mpi.IrecvAppend(w.crew.comm, &w.result.Data, w.rank, tagResult)
}

func (w *worker) cancel(ctx context.Context, number uint64) error {
	return mpi.SendValue(ctx, w.crew.comm, number, w.rank, tagCancel)
}

// stopWorker tells a worker to stop. If it has died since its last task that fails, which is just as good.
func stopWorker(life context.Context, c *mpi.Comm, rank int) {
	err := mpi.SendValue[uint64](life, c, stop, rank, tagCancel)
	if life.Err() != nil {
		c.Revoke(errors.Join(err, context.Cause(life)))
	}
}
