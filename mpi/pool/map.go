package pool

import (
	"context"
	"fmt"
	"iter"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/mpi/internal/codec"
)

// scope returns a context that also ends when the pool closes.
func (p *Pool[In, Out]) scope(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(p.open, func() { cancel(context.Cause(p.open)) })
	return ctx, func() {
		unlink()
		cancel(nil)
	}
}

// newTask ends the task at once if its input cannot be encoded, and then returns nil.
func newTask[In any](ctx context.Context, in In, index int, done chan<- *task) *task {
	t := &task{ctx: ctx, index: index, done: done, input: codec.NewScratch()}
	var err error
	if t.input.Data, err = codec.Append(t.input.Data, in); err != nil {
		t.end(nil, fmt.Errorf("pool: %w", err))
		return nil
	}
	return t
}

// Do runs one task and returns its result. A failure or a panic of the work is a [*TaskError].
// If ctx ends, Do returns at once, and the task's context on the worker ends too.
func (p *Pool[In, Out]) Do(ctx context.Context, in In) (out Out, _ error) {
	ctx, leave := p.scope(ctx)
	defer leave()
	done := make(chan *task, 1)
	if t := newTask(ctx, in, 0, done); t != nil {
		select {
		case p.tasks <- t:
		case <-ctx.Done():
		}
	}
	select {
	case t := <-done:
		return result[Out](t)
	case <-ctx.Done():
		return out, context.Cause(ctx)
	}
}

// Map runs a task for each input, and yields the results in the order of the inputs. A task
// that fails yields its error, as from [Pool.Do], and the rest go on. If ctx ends, its error
// is the last thing yielded. Leaving the loop cancels the tasks that have been started.
//
// Inputs are taken as workers fall idle, and only so far ahead of the oldest unfinished one
// that memory stays bounded, so there may be no end to them.
func (p *Pool[In, Out]) Map(ctx context.Context, in iter.Seq[In]) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		early, next := map[int]*task{}, 0
		err := p.stream(ctx, in, func(t *task) (yielded int, more bool) {
			early[t.index] = t
			for ; early[next] != nil; next++ {
				t = early[next]
				delete(early, next)
				yielded++
				if !yield(result[Out](t)) {
					return yielded, false
				}
			}
			return yielded, true
		})
		if err != nil {
			yield(*new(Out), err)
		}
	}
}

// A Result is the output of a task, with the place of its input among the others.
type Result[Out any] struct {
	Index int // -1 with an error that is no task's
	Value Out
}

// MapUnordered is like [Pool.Map], but yields each result as soon as it arrives.
func (p *Pool[In, Out]) MapUnordered(ctx context.Context, in iter.Seq[In]) iter.Seq2[Result[Out], error] {
	return func(yield func(Result[Out], error) bool) {
		err := p.stream(ctx, in, func(t *task) (yielded int, more bool) {
			value, err := result[Out](t)
			return 1, yield(Result[Out]{t.index, value}, err)
		})
		if err != nil {
			yield(Result[Out]{Index: -1}, err)
		}
	}
}

// A taker is given each task as it ends. It returns how many results it has yielded, and whether the
// program wants more.
type taker func(*task) (yielded int, more bool)

// stream runs the tasks. Its error is the context's, or that there are no inputs to range over.
func (p *Pool[In, Out]) stream(ctx context.Context, in iter.Seq[In], take taker) (err error) {
	if in == nil {
		return fault.Arg.Errorf("pool: the sequence of inputs is nil")
	}
	ctx, leave := p.scope(ctx)
	defer leave()
	window := 1024 + 4*p.Workers()
	done := make(chan *task, window)
	index, pending, more := 0, 0, true // pending tasks have not been yielded

	// step hands over t, if it is not nil, or else takes a result. It returns t if it did the latter.
	step := func(t *task) *task {
		tasks := p.tasks
		if t == nil {
			tasks = nil
		}
		select {
		case tasks <- t:
			return nil
		case ended := <-done:
			if ctx.Err() == nil {
				var yielded int
				yielded, more = take(ended)
				pending -= yielded
				return t
			}
		case <-ctx.Done():
		}
		more, err = false, context.Cause(ctx)
		return t
	}
	for input := range in {
		t := newTask(ctx, input, index, done)
		index, pending = index+1, pending+1
		for more && (t != nil || pending == window || len(done) > 0) {
			t = step(t)
		}
		if !more {
			return err
		}
	}
	for more && pending > 0 {
		step(nil)
	}
	return err
}
