package ch4

import (
	"context"
	"hash/maphash"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/trace"
)

// Who may touch a request, and its buffer:
//
//	state       begins                          the buffer                    the request
//	active      as Isend, Irecv ... return      is the device's               may be waited for, tested or cancelled
//	complete    on any goroutine                is untouched, but by a Guard  holds the result
//	collected   as Wait or Test returns it      is the program's again        is zeroed, and its copies are stale
//
// While a request is active, the program may read a send's buffer, but not write it, and may do
// neither with a receive's. Whichever goroutine polls may do so, and in a direct transfer the fabric
// or the peer's process, with no lock held. A request never completes before they have let go, not
// even if it fails.
//
// A Request is a value, and one goroutine at a time may use each copy. Any goroutine may ask a copy
// about the operation (Ended, Done) or cancel it, but only one at a time may wait for it or test it:
// a second gets an error, as does whoever uses a stale copy. The op behind it is only ever
// touched under the device's lock (op.go).

// A Request is a handle to an operation. The zero Request is complete. Collecting
// the result zeroes the handle, and makes every copy of it stale.
type Request struct {
	op  *op
	gen uint64
}

func (o *op) request() Request { return Request{o, o.gen} }

// is reports whether the op is still the handle's, and in the given state.
func (r Request) is(state opState) bool { return r.op.gen == r.gen && r.op.state == state }

// Failed returns a request that has ended with err.
func Failed(err error) Request {
	// A device of its own lets it be locked and collected like any other.
	o := &op{dev: new(Device), gen: 1, state: opDone}
	o.cold().err = err
	return o.request()
}

// Live reports whether r has a result still to be collected.
func (r Request) Live() bool { return r.op != nil }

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
		defer trace.Begin(r.call("Wait")).End()
	}
	o, err := r.open()
	if o == nil {
		return Status{}, err
	}
	if err = o.await(ctx); err == nil {
		*r = Request{}
		status, err = o.collect()
	}
	o.dev.unlock()
	return status, err
}

// await returns when the op has completed, or with the error for a context that has ended first.
func (o *op) await(ctx context.Context) error {
	if o.state != opDone {
		if err := o.wait(ctx); err != nil {
			return o.describe(err)
		}
	}
	return nil
}

// Finish waits as the blocking form of the operation would: when it returns, the
// runtime has finished with the buffer, even if ctx has ended.
func (r *Request) Finish(ctx context.Context) (Status, error) {
	if trace.Wanted(ctx) {
		defer trace.Begin(r.call("Wait")).End()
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

// Test is Wait without the waiting. It also reports whether the operation has ended.
func (r *Request) Test() (Status, bool, error) { return r.test(true, nil) }

// Peek is like Test, but leaves the request live.
func (r Request) Peek() (Status, bool, error) { return r.test(false, nil) }

// Then is like Test, but does not poll. If the request stays live, handler is called once it has
// ended, without the lock, by whoever is polling. That spares a service whose requests are short
// the tens of microseconds that it takes to wake a goroutine. A handler may start operations, but
// must not wait, test or probe. It may never be called if the device is closed.
func (r *Request) Then(handler func()) (Status, bool, error) { return r.test(true, handler) }

func (r *Request) test(collect bool, handler func()) (status Status, done bool, err error) {
	o, err := r.open()
	if o == nil {
		return Status{}, true, err
	}
	defer o.dev.unlock()
	if o.state != opDone && handler == nil && !o.recvFast(false) {
		o.dev.engine.PollAndCall()
		if !r.current() { // a copy has been cancelled during a callback
			*r = Request{}
			return Status{}, true, errStaleRequest
		}
	}
	done = o.state == opDone
	switch {
	case done && collect:
		*r = Request{}
		status, err = o.collect()
	case done:
		status, err = o.status, o.err
	case handler != nil:
		o.cold().handler = handler
		o.markUrgent()
	default:
		o.tested = true
		o.dev.engine.Relax(o.isDelegated())
	}
	return status, done, err
}

// look calls f with the op, under the lock, unless r is zero or stale. It does not poll the
// transports, but delivers what this rank has sent to itself, which a program may count on.
func (r Request) look(f func(*op)) {
	o := r.op
	if o == nil {
		return
	}
	o.dev.lock()
	defer o.dev.unlock()
	o.dev.catchUpWithSelf()
	if o.gen == r.gen {
		f(o)
	}
}

// call describes a wait for r, if that is live.
func (r Request) call(name string) (call trace.Call) {
	r.look(func(o *op) {
		if o.comm != nil {
			call = o.comm.call(name, o.rank, o.tag, 0)
		}
	})
	return call
}

// Ended reports, without polling the transports, whether r is live and Wait would not block.
func (r Request) Ended() bool {
	ended := r.Live()
	r.look(func(o *op) { ended = o.state == opDone })
	return ended
}

// Cancel withdraws a receive that has not matched, and reports whether it did. The
// request is then zeroed; a goroutine that waits on a copy gets context.Canceled.
func (r *Request) Cancel() (cancelled bool) {
	r.look(func(o *op) {
		if o.state != opPosted {
			return
		}
		cancelled = true
		*r = Request{}
		o.abort(context.Canceled)
		if o.waiter == nil {
			_, _ = o.collect()
		}
	})
	return cancelled
}

// Withdraw is like Cancel, but leaves the request to be collected, with context.Canceled.
// A receive that failed only because its sender has left counts as withdrawn too.
func (r Request) Withdraw() {
	r.look(func(o *op) {
		if o.state == opPosted {
			o.abort(context.Canceled)
		} else if o.state == opDone && o.status.Bytes == 0 && HasLeft(o.err) {
			o.err = o.describe(context.Canceled)
		}
	})
}

// closedChannel is what Done returns for a request that has ended.
var closedChannel = make(chan struct{})

func init() { close(closedChannel) }

// Done returns a channel that is closed when Wait would not block.
func (r Request) Done() <-chan struct{} {
	done := closedChannel
	r.look(func(o *op) {
		if o.state == opDone {
			return
		}
		if o.done == nil {
			o.cold().done = make(chan struct{})
		}
		done = o.done
		o.dev.engine.WakeBackground()
	})
	return done
}

// A Task is work that the caller does, and that others see as a request.
type Task struct{ op *op }

// StartTask returns a task, and the request that ends when it does. The name appears in errors.
func (c *Comm) StartTask(name string) (Task, Request) {
	c.dev.lock()
	defer c.dev.unlock()
	o := c.newOp(opTask, ProcNull, AnyTag)
	o.cold().task = name
	c.tasks++
	return Task{o}, o.request()
}

// Delegate has a caller that is about to wait for the task call help first, without the lock. That may
// do the work on the spot, which spares two switches between threads. It must return soon after the
// context has ended.
func (t Task) Delegate(help func(context.Context, Task)) {
	t.op.dev.lock()
	defer t.op.dev.unlock()
	t.op.cold().help = help
}

// helpTask reports whether the op, a task, has ended with the caller's help. It releases the lock meanwhile.
func (o *op) helpTask(ctx context.Context) bool {
	help := o.help
	o.waiter = &o.dev.nobody
	o.dev.unlock()
	help(ctx, Task{o})
	o.dev.lock()
	o.waiter = nil
	return o.state == opDone
}

// Fail returns a request that has ended with err, as the named operation on c.
func (c *Comm) Fail(name string, err error) Request {
	task, request := c.StartTask(name)
	task.End(Status{}, err)
	return request
}

// Follow is [Request.Then] for a request that the task cannot go on without. It spares the task
// a goroutine: from then on, whoever waits for the task polls.
func (t Task) Follow(r *Request, resume func()) (ended bool, err error) {
	if r.Live() && !r.Ended() {
		d := t.op.dev
		d.lock()
		if t.op.waiter != nil && !t.op.urgent { // it has gone to sleep, and left the polling to the task
			d.engine.WakeBackground()
		}
		t.op.markUrgent()
		d.unlock()
	}
	_, ended, err = r.Then(resume)
	return ended, err
}

// End completes the task's request. It must be called once.
func (t Task) End(status Status, err error) {
	t.op.dev.lock()
	defer t.op.dev.unlock()
	t.op.comm.tasks--
	t.op.status = status
	t.op.complete(err)
}

// The rest of this file catches programs that touch a buffer which the device still owns.

var errChangedInFlight = fault.Arg.Errorf("the buffer was changed between the start of the send and the wait for it")

var checksumSeed = maphash.MakeSeed()

// Checksum digests the bytes of buf. It differs from process to process.
func Checksum(buf datatype.Buffer) uint64 {
	var hash maphash.Hash
	hash.SetSeed(checksumSeed)
	var stage [4096]byte
	for at := 0; at < buf.Size; at += len(stage) {
		chunk := stage[:min(len(stage), buf.Size-at)]
		buf.Pack(chunk, at)
		hash.Write(chunk)
	}
	return hash.Sum64()
}

// Guard makes a send that has just started fail, if its buffer is different when its
// result is collected. That catches the mistake at sizes where it happens to be harmless.
func (r Request) Guard() {
	r.op.dev.lock()
	defer r.op.dev.unlock()
	r.op.guard()
}

// guard releases the lock meanwhile.
func (o *op) guard() {
	if o.peer == nil && o.buf.Size > 0 { // it took the fast path, and an error should name its peer
		o.peer = o.comm.knownPeer(o.member())
	}
	o.cold().checksum = o.digest()
}

// digest returns a checksum of the op's buffer that is not 0. It releases the lock meanwhile.
func (o *op) digest() uint64 {
	o.dev.unlock()
	defer o.dev.lock()
	return Checksum(o.buf) | 1
}

// Uses reports whether an unfinished transfer has a buffer that starts in memory.
func (d *Device) Uses(memory []byte) bool {
	d.lock()
	defer d.unlock()
	for _, o := range d.ops.all {
		inUse := o.state > opDone || o.checksum != 0
		offset := mem.Address(o.buf.Base) - mem.AddressOf(memory)
		if inUse && o.buf.Size > 0 && offset < uintptr(len(memory)) {
			return true
		}
	}
	return false
}
