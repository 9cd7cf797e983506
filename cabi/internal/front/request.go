package front

import (
	"cmp"
	"context"
	"errors"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/pt2pt"
)

// A request is an MPI_Request. Whatever it stands for, the device waits for it as one of
// its own. Requests are recycled.
type request struct {
	handle abi.Handle
	inner  ch4.Request // zero if there is nothing left to wait for
	scope  *object     // whose handler takes its errors
	kind   requestKind
	active bool
	*extension
}

type requestKind uint8

const (
	sendRequest       requestKind = iota // or anything else whose status says nothing
	collectiveRequest                    // which cannot be cancelled
	recvRequest
	matchedRequest // has the status of a receive, but cannot be cancelled
)

// An extension holds what few requests need. Any of its fields may be nil.
type extension struct {
	start   func() (ch4.Request, error)         // makes it persistent
	report  func(ch4.Status, *abi.Status) error // may change the status, and fail the request
	release func() error
	// fillsBuffer is set if report also puts the data in the program's buffer.
	fillsBuffer bool

	general    *generalRequest
	partitions *partitions
	reduction  *userReduction
}

var (
	requests handle.Table[request]
	detached pt2pt.Detached // the operations that have no handles
)

// sent is the request of every send that is complete at once. It is never freed, and never
// changes, so any thread may use it, and C collects it without entering Go.
var sent = func() abi.Handle {
	h, _ := newRequest(nil, ch4.Request{}, sendRequest) // an empty table has room
	published.Tables.Sent = h
	return h
}()

func (k requestKind) atExit() pt2pt.AtExit {
	if k == recvRequest {
		return pt2pt.Cancel
	}
	return pt2pt.Complete
}

func (c *call) request(h abi.Handle) *request {
	r := lookup(c, &requests, h, abi.ErrRequest)
	if r != nil {
		c.blame(r.scope)
	}
	return r
}

func newRequest(s *object, started ch4.Request, kind requestKind) (abi.Handle, error) {
	h, r, err := requests.New()
	if err != nil {
		detached.Add(started, kind.atExit(), nil)
		return 0, err
	}
	r.handle, r.inner, r.scope, r.kind, r.active = h, started, s, kind, true
	return h, nil
}

func newExtended(s *object, started ch4.Request, kind requestKind, e *extension) (abi.Handle, error) {
	h, err := newRequest(s, started, kind)
	if err == nil {
		r := requests.Get(h)
		r.extension, r.active = e, e.start == nil
	}
	return h, err
}

// newPersistent returns an inactive request, which keeps c open until it is freed.
func newPersistent(c *comm, kind requestKind, e *extension) (abi.Handle, error) {
	own := e.release
	e.release = func() (err error) {
		if own != nil {
			err = own()
		}
		c.release()
		return err
	}
	c.retain()
	return newExtended(&c.object, ch4.Request{}, kind, e)
}

func (r *request) persistent() bool { return r.extension != nil && r.start != nil }

// plain reports whether collecting the request runs no callback.
func (r *request) plain() bool { return r.extension == nil || r.start != nil && r.report == nil }

// destroy ends the handle.
func (r *request) destroy() (err error) {
	h, e := r.handle, r.extension
	if h == sent {
		return nil
	}
	r.extension = nil
	requests.Recycle(h)
	if e != nil && e.release != nil {
		err = e.release()
	}
	if e != nil && e.reduction != nil {
		err = errors.Join(err, e.reduction.release())
	}
	return err
}

// describe fills in the status of a request that has ended, but for its error field.
func (r *request) describe(result ch4.Status, err error, status *abi.Status) error {
	cancelled := err != nil && errors.Is(err, context.Canceled)
	if cancelled {
		result, err = ch4.Status{}, nil
	}
	if status != nil {
		setStatus(status, result)
		if r.kind < recvRequest || cancelled {
			status.Source, status.Tag = abi.AnySource, abi.AnyTag
			status.Cancelled = int32(number(cancelled))
		}
	}
	if err == nil && r.extension != nil && r.report != nil {
		err = r.report(result, status)
	}
	return r.scope.blame(err)
}

// collect waits for an active request, and frees it unless it is persistent.
func (r *request) collect(h *abi.Handle, status *abi.Status) error {
	result, err := r.inner.Wait(forever)
	return r.complete(h, result, err, status)
}

func (r *request) complete(h *abi.Handle, result ch4.Status, err error, status *abi.Status) error {
	if err == nil && status == nil && r.extension == nil {
		if *h != sent {
			requests.Recycle(*h)
		}
		*h = abi.RequestNull
		return nil
	}
	err = r.describe(result, err, status)
	if r.persistent() {
		r.active = false
		return err
	}
	*h = abi.RequestNull
	return cmp.Or(err, r.destroy())
}

// peek describes a request that has ended, and leaves it as it is.
func (r *request) peek(status *abi.Status) error {
	result, _, err := r.inner.Peek()
	return r.describe(result, err, status)
}

func start(r *request) (err error) {
	if !r.persistent() || r.active {
		return abi.ErrRequest.Errorf("it is active, or not persistent")
	}
	r.inner, err = r.start()
	r.active = err == nil
	return err
}

func startall(all []abi.Handle) error {
	for _, h := range all {
		r := requests.Get(h)
		if r == nil {
			return badHandle(h, abi.ErrRequest)
		}
		if err := start(r); err != nil {
			return r.scope.blame(err)
		}
	}
	return nil
}

// cancel withdraws a receive. A send is never withdrawn, which the standard allows for
// any that can complete.
func cancel(r *request) error {
	switch {
	case r.extension != nil && r.general != nil:
		return r.general.cancel()
	case !r.active || r.kind == collectiveRequest:
		return abi.ErrRequest.Errorf("it is inactive, or collective")
	case r.kind == recvRequest:
		r.inner.Withdraw()
	}
	return nil
}

func requestFree(r *request) error {
	if r.handle == sent {
		return nil
	}
	if r.extension != nil && r.general != nil && !r.general.markFreed() {
		return nil
	}
	if r.extension != nil && r.fillsBuffer { // nothing else would; a read ends whatever other ranks do
		if result, err := r.inner.Wait(forever); err == nil {
			_ = r.report(result, nil) // a freed request reports no error
		}
	}
	var ended func(error)
	if r.extension != nil && r.reduction != nil && r.inner.Live() { // the operation may still call it
		reduction := r.reduction
		r.reduction, ended = nil, func(error) { _ = reduction.release() }
	}
	r.inner.Forget(uintptr(r.handle))
	detached.Add(r.inner, r.kind.atExit(), ended)
	r.inner = ch4.Request{}
	return r.destroy()
}
