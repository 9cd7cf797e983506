package mpi

import (
	"context"
	"errors"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A Request is a handle to an operation in flight, which owns its buffers until the
// result is collected. That zeroes the handle, and a copy of it then gives
// [ErrRequest]. The zero Request is complete.
//
// Starting an operation never blocks; its errors come from [Request.Wait].
type Request struct{ request ch4.Request }

// Isend starts a [Send] (MPI_Isend).
func Isend[T any](c *Comm, buf []T, dest int, tag Tag) Request {
	b, err := buffer(c, buf)
	if err != nil {
		return c.failedRequest("send", err)
	}
	return c.sending(c.comm.Isend(b, dest, ch4.Tag(tag)))
}

// Issend starts an [Ssend] (MPI_Issend).
func Issend[T any](c *Comm, buf []T, dest int, tag Tag) Request {
	return c.IssendView(Slice(buf), dest, tag)
}

// sending wraps the request of a send, whose buffer is checked for changes under [Config.Check].
func (c *Comm) sending(r ch4.Request) Request {
	if c.session.session.Check {
		r.Guard()
	}
	return Request{r}
}

// Irecv starts a [Recv] (MPI_Irecv).
func Irecv[T any](c *Comm, buf []T, src int, tag Tag) Request {
	b, err := buffer(c, buf)
	if err != nil {
		return c.failedRequest("recv", err)
	}
	return Request{c.comm.Irecv(b, src, ch4.Tag(tag))}
}

// IrecvAppend starts a [RecvAppend] to *buf, which the request owns along with its elements.
// If a matched receive fails, *buf may have grown.
func IrecvAppend[T any](c *Comm, buf *[]T, src int, tag Tag) Request {
	if buf == nil {
		return c.failedRequest("recv", fault.Arg.Errorf("the pointer to the buffer is nil"))
	}
	if _, err := buffer(c, *buf); err != nil {
		return c.failedRequest("recv", err)
	}
	provide := func(st ch4.Status) (room datatype.Buffer) {
		*buf, room = extend(*buf, st)
		return room
	}
	return Request{c.comm.IrecvAny(provide, src, ch4.Tag(tag))}
}

func (c *Comm) failedRequest(op string, err error) Request {
	if c == nil {
		return Request{ch4.Failed(err)}
	}
	return Request{c.comm.Fail(op, err)}
}

// Wait waits for the operation to end, and zeroes *r (MPI_Wait). If ctx ends first,
// r stays live and keeps its buffers.
func (r *Request) Wait(ctx context.Context) (Status, error) {
	st, err := r.request.Wait(ctx)
	return status(st), failed(err)
}

// Test is [Request.Wait] without the waiting (MPI_Test).
func (r *Request) Test() (st Status, done bool, err error) {
	result, done, err := r.request.Test()
	return status(result), done, failed(err)
}

// Cancel withdraws a receive that no message has matched, and reports whether it did
// (MPI_Cancel). If so, *r is zeroed; if not, it must still be waited for.
func (r *Request) Cancel() bool { return r.request.Cancel() }

// Done returns a channel that is closed when [Request.Wait] would not block, for use in
// a select. It allocates.
func (r *Request) Done() <-chan struct{} { return r.request.Done() }

// WaitAll finishes every request and joins their errors (MPI_Waitall). statuses may be
// nil. If ctx ends first, the unfinished requests stay live.
func WaitAll(ctx context.Context, reqs []Request, statuses []Status) error {
	if statuses != nil && len(statuses) < len(reqs) {
		return failed(fault.Count.Errorf("%d statuses for %d requests", len(statuses), len(reqs)))
	}
	var errs []error
	// A Request is nothing but the device's.
	inner := mem.Cast[ch4.Request](reqs)
	err := ch4.WaitAll(ctx, inner, func(i int, st ch4.Status, err error) {
		if statuses != nil {
			statuses[i] = status(st)
		}
		if err != nil {
			errs = append(errs, failed(err))
		}
	})
	if err != nil {
		errs = append(errs, failed(err))
	}
	return errors.Join(errs...)
}

// WaitAny finishes one request and returns its index (MPI_Waitany). It skips zero
// requests, and returns -1 when none is live or ctx ends.
func WaitAny(ctx context.Context, reqs []Request) (int, Status, error) {
	i, st, err := ch4.WaitAny(ctx, len(reqs), func(i int) *ch4.Request { return &reqs[i].request })
	return i, status(st), failed(err)
}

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
