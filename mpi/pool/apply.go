package pool

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/methane/methane/internal/fault"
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

// The last byte of a result says what is encoded before it.
const (
	isValue = iota
	isError
)

// An applier turns the message of a task, which it may take, into that of its result. The rank is for its errors.
type applier func(ctx context.Context, rank int, task *codec.Scratch) *codec.Scratch

func encoded[In, Out any](work func(context.Context, In) (Out, error)) applier {
	failure := func(e *TaskError) []byte {
		message, _ := codec.Append(nil, e) // any value of this type can be encoded
		return append(message, isError)
	}
	return func(ctx context.Context, rank int, task *codec.Scratch) (message *codec.Scratch) {
		message = codec.NewScratch()
		defer func() {
			if value := recover(); value != nil {
				e := &TaskError{Rank: rank, Text: fmt.Sprint(value), Stack: string(debug.Stack())}
				message.Data = failure(e)
			}
		}()
		var out Out
		in, err := codec.Take[In](task)
		if err == nil {
			out, err = work(ctx, in)
		}
		if err == nil {
			err = codec.Put(message, out)
			message.Data = append(message.Data, isValue)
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
	data, last := t.result.Data, len(t.result.Data)-1
	if last < 0 {
		return out, fault.Type.Errorf("pool: a worker sent an empty result")
	}
	t.result.Data = data[:last]
	if data[last] == isValue {
		return codec.Take[Out](t.result)
	}
	failure, err := codec.Take[TaskError](t.result)
	if err != nil {
		return out, err
	}
	return out, &failure
}
