package pool

import (
	"context"
	"iter"

	"github.com/methane/methane/internal/fault"
)

// Do runs one task and returns its result. A failure or a panic of the work is a [*TaskError].
// If ctx ends, Do returns at once, and the task's context on the worker ends too.
func (p *Pool[In, Out]) Do(ctx context.Context, in In) (out Out, _ error) {
	c, leave := p.scheduler.enter(ctx)
	defer leave()
	p.scheduler.submit(newTask(c, in, 0))
	t, err := p.scheduler.await(c, untilResult)
	if err != nil {
		return out, err
	}
	return result[Out](t)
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
	c, leave := p.scheduler.enter(ctx)
	defer leave()
	window := 1024 + 4*p.Workers()
	index, pending, more := 0, 0, true // pending tasks have not been yielded

	// step takes a result, and reports false if there is room instead, or the stream is over.
	step := func(until goal) bool {
		var t *task
		if t, err = p.scheduler.await(c, until); t == nil {
			more = err == nil
			return false
		}
		var yielded int
		yielded, more = take(t)
		pending -= yielded
		return more
	}
	for input := range in {
		p.scheduler.submit(newTask(c, input, index))
		index, pending = index+1, pending+1
		for pending == window && step(untilResult) {
		}
		for more && step(untilRoom) {
		}
		if !more {
			return err
		}
	}
	for pending > 0 && step(untilResult) {
	}
	return err
}
