package pool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/internal/codec"
)

// A TaskError is the failure of a task's work. Only text crosses between processes, so
// errors.Is finds an error that the original wrapped by its text, and errors.As finds none.
type TaskError struct {
	Rank    int // the worker's, in its own job if it came from Grow
	Text    string
	Stack   string   // if the work panicked
	Wrapped []string // the text of every error that the original wrapped
}

func (e *TaskError) Error() string {
	if e.Stack != "" {
		return fmt.Sprintf("pool: a task panicked on rank %d: %s\n\n%s", e.Rank, e.Text, e.Stack)
	}
	return fmt.Sprintf("pool: a task failed on rank %d: %s", e.Rank, e.Text)
}

// Is reports whether the original error, or one that it wrapped, had target's text.
func (e *TaskError) Is(target error) bool {
	return e.Text == target.Error() || slices.Contains(e.Wrapped, target.Error())
}

func (e *TaskError) addWrapped(err error) {
	wrapped := []error{errors.Unwrap(err)}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		wrapped = joined.Unwrap()
	}
	for _, inner := range wrapped {
		if inner != nil {
			e.Wrapped = append(e.Wrapped, inner.Error())
			e.addWrapped(inner)
		}
	}
}

// The first byte of a result says what is encoded after it.
const (
	isValue = iota
	isError
)

// An applier turns the message of a task into that of its result. The rank is for its errors.
type applier func(ctx context.Context, rank int, task []byte) *codec.Scratch

func encoded[In, Out any](work func(context.Context, In) (Out, error)) applier {
	failure := func(e *TaskError) []byte {
		message, _ := codec.Append([]byte{isError}, e) // any value of this type can be encoded
		return message
	}
	return func(ctx context.Context, rank int, task []byte) (message *codec.Scratch) {
		message = codec.NewScratch()
		defer func() {
			if value := recover(); value != nil {
				e := &TaskError{Rank: rank, Text: fmt.Sprint(value), Stack: string(debug.Stack())}
				message.Data = failure(e)
			}
		}()
		var out Out
		in, err := codec.Decode[In](task)
		if err == nil {
			out, err = work(ctx, in)
		}
		if err == nil {
			message.Data, err = codec.Append(append(message.Data, isValue), out)
		}
		if err != nil {
			e := &TaskError{Rank: rank, Text: err.Error()}
			e.addWrapped(err)
			message.Data = failure(e)
		}
		return message
	}
}

func result[Out any](t *task) (out Out, err error) {
	if t.err != nil {
		return out, t.err
	}
	defer t.result.Release()
	data := t.result.Data
	switch {
	case len(data) == 0:
		return out, fault.Type.Errorf("pool: a worker sent an empty result")
	case data[0] == isValue:
		return codec.Decode[Out](data[1:])
	}
	failure, err := codec.Decode[TaskError](data[1:])
	if err != nil {
		return out, err
	}
	return out, &failure
}

// A worker knows which task it is running, so that it can end that task's context.
type worker struct {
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
	var w worker
	var listener sync.WaitGroup
	defer listener.Wait()
	serving, stopServing := context.WithCancelCause(context.WithValue(ctx, taskKey{}, true))
	defer stopServing(nil)
	listener.Go(func() { stopServing(w.listen(serving, c)) })

	var task []byte
	var err error
	for err == nil {
		if task, _, err = mpi.RecvAppend(serving, c, task[:0], 0, tagTask); err == nil {
			taskCtx := w.begin(serving)
			message := apply(taskCtx, c.Rank(), task)
			w.cancel()
			// The driver may have the result, and say to stop, before this side has seen the send end.
			err = mpi.Send(ctx, c, message.Data, 0, tagResult)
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

func (w *worker) begin(ctx context.Context) context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	ctx, w.cancel = context.WithCancel(ctx)
	w.running++
	if w.running == w.cancelled {
		w.cancel()
	}
	return ctx
}

// listen takes cancellations, and returns why there will be no more tasks.
func (w *worker) listen(ctx context.Context, c *mpi.Comm) error {
	for {
		number, _, err := mpi.RecvValue[uint64](ctx, c, 0, tagCancel)
		switch {
		case err != nil:
			return err
		case number == stop:
			return errStopped
		}
		w.mu.Lock()
		w.cancelled = number
		if w.running == number {
			w.cancel()
		}
		w.mu.Unlock()
	}
}
