package mpi

import (
	"context"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/internal/fault"
)

// Live reports whether r has a result that is still to be collected.
func (r *Request) Live() bool { return r.request.Live() }

// Peek is like [Request.Test], but leaves r live (MPI_Request_get_status).
func (r *Request) Peek() (st Status, done bool, err error) {
	result, done, err := r.request.Peek()
	return status(result), done, failed(err)
}

// TestAll is [WaitAll] if that would not block. Otherwise it changes nothing (MPI_Testall).
func TestAll(reqs []Request, statuses []Status) (done bool, err error) {
	if !pt2pt.TestAll(reqs, (*Request).ifLive) {
		return false, nil
	}
	return true, WaitAll(context.Background(), reqs, statuses)
}

// TestAny is [WaitAny] without the waiting (MPI_Testany). If no request has ended it returns
// -1, and done says whether that is because none is live.
func TestAny(reqs []Request) (index int, st Status, done bool, err error) {
	index, anyLive := pt2pt.TestAny(reqs, (*Request).ifLive)
	if index < 0 {
		return -1, Status{}, !anyLive, nil
	}
	st, done, err = reqs[index].Test()
	return index, st, done, err
}

func (r *Request) ifLive() *ch4.Request {
	if !r.Live() {
		return nil
	}
	return &r.request
}

// An Outcome is the result of one of several requests.
type Outcome struct {
	Index  int
	Status Status
	Err    error
}

// TestSome finishes the requests that have ended, and appends their results to outcomes
// (MPI_Testsome).
func TestSome(reqs []Request, outcomes []Outcome) []Outcome {
	pt2pt.TestSome(reqs, (*Request).ifLive, func(i int) {
		st, _, err := reqs[i].Test()
		outcomes = append(outcomes, Outcome{i, st, err})
	})
	return outcomes
}

// WaitSome is like [TestSome], but waits for at least one request, unless none is live
// (MPI_Waitsome). Its own error is that of ctx.
func WaitSome(ctx context.Context, reqs []Request, outcomes []Outcome) ([]Outcome, error) {
	first, st, err := WaitAny(ctx, reqs)
	if first < 0 {
		return outcomes, err
	}
	return TestSome(reqs, append(outcomes, Outcome{first, st, err})), nil
}

// Go runs f on a new goroutine, and returns a request that ends with its result, so that it
// can be waited for among others (MPI_Grequest_start). The name appears in errors.
func (c *Comm) Go(name string, f func() error) Request {
	if c == nil || f == nil {
		return c.failedRequest(name, fault.Arg.Errorf("the communicator or the function is nil"))
	}
	task, request := c.comm.StartTask(name)
	go func() { task.End(ch4.Status{Source: ProcNull, Tag: ch4.AnyTag}, f()) }()
	return Request{request}
}
