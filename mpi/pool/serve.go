package pool

import (
	"bytes"
	"context"
	"errors"
	"runtime/debug"
	"sync"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// A server is a worker's own side. It knows which task it is running, so that it can end that
// task's context.
type server struct {
	mu                 sync.Mutex
	running, cancelled uint64
	cancel             context.CancelFunc
}

var errStopped = errors.New("the pool has closed")

// taskKey marks the context of a worker's task.
type taskKey struct{}

// isInTask reports whether the caller is a worker's task, or has the context of one.
func isInTask(ctx context.Context) bool {
	return ctx.Value(taskKey{}) != nil || bytes.Contains(debug.Stack(), []byte("/mpi/pool.serve("))
}

// serve applies tasks from rank 0 of c until it says to stop.
func serve(ctx context.Context, c *mpi.Comm, apply applier) error {
	var s server
	var listener sync.WaitGroup
	defer listener.Wait()
	serving, stopServing := context.WithCancelCause(context.WithValue(ctx, taskKey{}, true))
	defer stopServing(nil)
	listener.Go(func() { stopServing(s.listen(serving, c)) })

	var task codec.Scratch
	var err error
	for err == nil {
		taskCtx := s.begin(serving) // while the task is on its way
		if task.Data, _, err = mpi.RecvAppend(serving, c, task.Data[:0], 0, tagTask); err == nil {
			message := apply(taskCtx, c.Rank(), &task)
			// The driver may have the result, and say to stop, before this side has seen the send end.
			err = mpi.Send(ctx, c, message.Data, 0, tagResult)
			s.cancel()
			message.Release()
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// The driver may close the communicator right after it has said to stop.
	if errors.Is(err, mpi.ErrClosed) || errors.Is(err, mpi.ErrProcFailed) {
		listener.Wait()
	}
	cause := context.Cause(serving)
	switch {
	case errors.Is(cause, errStopped):
		return nil
	case cause != nil:
		return cause
	}
	return err
}

func (s *server) begin(ctx context.Context) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, s.cancel = context.WithCancel(ctx)
	s.running++
	if s.running == s.cancelled {
		s.cancel()
	}
	return ctx
}

// listen takes cancellations, and returns why there will be no more tasks.
func (s *server) listen(ctx context.Context, c *mpi.Comm) error {
	for {
		number, err := nextCancel(ctx, c)
		switch {
		case err != nil:
			return err
		case number == stop:
			return errStopped
		}
		s.mu.Lock()
		s.cancelled = max(s.cancelled, number) // they may overtake each other
		if s.running == number {
			s.cancel()
		}
		s.mu.Unlock()
	}
}

// nextCancel waits without polling. In a blocking receive it would take turns at that with the goroutine
// that receives the tasks, and spin on a second core while they run.
func nextCancel(ctx context.Context, c *mpi.Comm) (uint64, error) {
	number := make([]uint64, 1)
	request := mpi.Irecv(c, number, 0, tagCancel)
	select {
	case <-request.Done():
	case <-ctx.Done():
		if request.Cancel() {
			return 0, context.Cause(ctx)
		}
	}
	_, err := request.Wait(context.WithoutCancel(ctx))
	return number[0], err
}
