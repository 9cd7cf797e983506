package ch4

import (
	"context"
	"errors"
	"time"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
)

// A Request is a handle to an operation. The zero Request is complete. Collecting
// the result zeroes the handle, and makes every copy of it stale.
type Request struct {
	op  *op
	gen uint64
}

func (o *op) request() Request { return Request{o, o.gen} }

// Failed returns a request that has ended with err.
func Failed(err error) Request {
	// A device of its own lets it be locked and collected like any other.
	return (&op{dev: new(Device), gen: 1, state: opDone, unusual: true, unusualData: unusualData{err: err}}).request()
}

// Live reports whether r has a result still to be collected.
func (r Request) Live() bool { return r.op != nil }

// Ended reports, without polling the transports, whether r is live and Wait would not block.
func (r Request) Ended() bool {
	if r.op == nil {
		return false
	}
	r.op.dev.lock()
	defer r.op.dev.unlock()
	r.op.dev.deliverToSelf()
	return r.op.gen != r.gen || r.op.state == opDone
}

// current reports whether the op is still the handle's, and nobody else waits for it.
func (r Request) current() bool { return r.op.gen == r.gen && r.op.waiter == nil }

// open locks the device and returns the op, unless r is zero or stale.
func (r *Request) open() (*op, error) {
	o := r.op
	if o == nil {
		return nil, nil
	}
	o.dev.lock()
	if !r.current() {
		o.dev.unlock()
		*r = Request{}
		return nil, errStaleRequest
	}
	o.dev.engine.Flush() // the burst is over
	return o, nil
}

// Wait waits for the operation. If ctx ends first, it stays live.
func (r *Request) Wait(ctx context.Context) (status Status, err error) {
	if trace.Wanted(ctx) {
		return r.recordWait(ctx)
	}
	o, err := r.open()
	if o == nil {
		return Status{}, err
	}
	if o.state != opDone {
		err = o.wait(ctx)
	}
	if err != nil {
		err = o.describe(err)
	} else {
		*r = Request{}
		status, err = o.collect()
	}
	o.dev.unlock()
	return status, err
}

// Finish waits as the blocking form of the operation would: when it returns, the
// runtime has finished with the buffer, even if ctx has ended.
func (r *Request) Finish(ctx context.Context) (Status, error) {
	if trace.Wanted(ctx) {
		return r.recordFinish(ctx)
	}
	o, err := r.open()
	if o == nil {
		return Status{}, err
	}
	*r = Request{}
	status, err := o.finish(ctx)
	o.dev.unlock()
	return status, err
}

// Test is Wait without the waiting.
func (r *Request) Test() (status Status, done bool, err error) {
	o, err := r.open()
	if o == nil {
		return Status{}, true, err
	}
	defer o.dev.unlock()
	if !o.test() {
		return Status{}, false, nil
	}
	*r = Request{}
	status, err = o.collect()
	return status, true, err
}

// Peek is like Test, but leaves the request live.
func (r Request) Peek() (status Status, done bool, err error) {
	o, err := r.open()
	if o == nil {
		return Status{}, true, err
	}
	defer o.dev.unlock()
	if !o.test() {
		return Status{}, false, nil
	}
	return o.status, true, o.err
}

func (o *op) test() bool {
	if o.state != opDone {
		o.dev.engine.Poll()
	}
	if o.state != opDone {
		o.tested = true
		o.dev.engine.Relax()
		return false
	}
	return true
}

// Cancel withdraws a receive that has not matched, and reports whether it did. The
// request is then zeroed; a goroutine that waits on a copy gets context.Canceled.
func (r *Request) Cancel() bool {
	o := r.op
	if o == nil {
		return false
	}
	o.dev.lock()
	defer o.dev.unlock()
	o.dev.deliverToSelf()
	if o.gen != r.gen || o.state != opPosted {
		return false
	}
	if o.abort(context.Canceled); o.waiter == nil {
		_, _ = o.collect()
	}
	*r = Request{}
	return true
}

// Withdraw is like Cancel, but leaves the request to be collected, with context.Canceled.
// A receive that failed only because its sender has left counts as withdrawn too.
func (r Request) Withdraw() {
	o := r.op
	if o == nil {
		return
	}
	o.dev.lock()
	defer o.dev.unlock()
	o.dev.deliverToSelf()
	switch {
	case o.gen != r.gen:
	case o.state == opPosted:
		o.abort(context.Canceled)
	case o.state == opDone && o.size == 0 && HasLeft(o.err):
		o.err = o.describe(context.Canceled)
	}
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

// Done returns a channel that is closed when Wait would not block.
func (r Request) Done() <-chan struct{} {
	o := r.op
	if o == nil {
		return alreadyDone
	}
	o.dev.lock()
	defer o.dev.unlock()
	o.dev.deliverToSelf()
	if o.gen != r.gen || o.state == opDone {
		return alreadyDone
	}
	if o.extras().done == nil {
		o.extra.done = make(chan struct{})
	}
	o.dev.engine.WakeBackground()
	return o.extra.done
}

// finish completes and collects the op of a blocking call.
func (o *op) finish(ctx context.Context) (Status, error) {
	if o.state != opDone {
		if err := o.wait(ctx); err != nil {
			o.interrupt(err)
		}
	}
	return o.collect()
}

// interrupt completes an op whose caller's context has ended.
func (o *op) interrupt(cause error) {
	if o.state == opPosted || o.kind == opAwait {
		o.abort(cause)
		return
	}
	if o.kind == opBatch {
		o.batch.interrupt(cause)
		return
	}
	if o.kind == opRecv {
		// A message that is merely long should not cost the communicator its life.
		const patience, slowestBytesPerSecond = 500 * time.Millisecond, 50 << 20
		grace, cancel := context.WithTimeout(context.Background(), patience+time.Duration(o.length/slowestBytesPerSecond)*time.Second)
		defer cancel()
		if o.wait(grace) == nil {
			return
		}
	}
	// The peer has half a message, and cannot be left to wait for the rest.
	c := o.comm
	c.holds++ // or the abort could release a closed communicator before its peers are told
	o.abort(cause)
	c.revoke(opNames[o.kind], cause)
	c.unhold()
	if o.state != opDone {
		_ = o.wait(context.Background()) // which cannot end
	}
}

// A Task is work that the caller does, and that others see as a request.
type Task struct{ op *op }

// StartTask returns a task, and the request that ends when it does. The name appears in errors.
func (c *Comm) StartTask(name string) (Task, Request) {
	c.dev.lock()
	defer c.dev.unlock()
	o := c.newOp(opTask, ProcNull, AnyTag)
	o.extras().name = name
	return Task{o}, o.request()
}

// Fail returns a request that has ended with err, as the named operation on c.
func (c *Comm) Fail(name string, err error) Request {
	task, request := c.StartTask(name)
	task.End(Status{}, err)
	return request
}

// End completes the task's request. It must be called once.
func (t Task) End(status Status, err error) {
	t.op.dev.lock()
	defer t.op.dev.unlock()
	t.op.status = status
	t.op.complete(err)
}

// IsGone reports whether an error means that the peer has died, finalized or closed
// the communicator, rather than that something is wrong here.
func IsGone(err error) bool {
	return !errors.Is(err, fault.Revoked) &&
		(errors.Is(err, fault.ProcFailed) || errors.Is(err, conn.ErrClosed) || errors.Is(err, fault.Transport))
}

// HasLeft reports whether an error means that the peer has finalized or closed the
// communicator, in good order.
func HasLeft(err error) bool {
	return errors.Is(err, conn.ErrClosed) || errors.Is(err, conn.ErrFinalized) || errors.Is(err, errNobodyLeft)
}
