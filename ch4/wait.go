package ch4

import (
	"context"
	"reflect"
	"slices"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/trace"
)

// A blocking call waits by hanging a [progress.Waiter] on its op. Whoever completes the op, which is
// mostly the poller in a transport's callback, passes that waiter to [progress.Engine.Wake].

// mode returns what kind of caller waits for the op. That is the kind that the front end has declared,
// unless the op is a step of a task, such as a nonblocking collective, which runs on a goroutine.
func (o *op) mode() progress.Mode {
	if o.comm.tasks > 0 && o.tag.Offset() != user {
		return progress.Goroutine
	}
	return o.dev.cfg.Callers
}

// wait returns when the op has completed, has claimed a message or has seen its counter reached,
// or else with the context's error.
func (o *op) wait(ctx context.Context) error {
	if o.recvFast(true) || o.dev.loop.pending && o.endsByLoopback() {
		return nil
	}
	if o.kind == opTask && o.help != nil && o.helpTask(ctx) {
		return nil
	}
	e := &o.dev.engine
	w := e.NewWaiter()
	w.Local = o.peer != nil && !o.peer.needsPoll
	switch {
	case o.kind == opAwait:
		w.Cond = &o.counter
	case o.isDelegated():
		w.Kind = progress.Delegated
	case o.peer != nil && o.peer.State() < conn.Connected: // polling would take a core from the handshake
		w.Kind = progress.Passive
	}
	o.waiter = w
	err := e.Wait(ctx, w, o.mode())
	o.waiter = nil
	e.FreeWaiter(w)
	return err
}

// WaitAll collects the requests in turn, and passes each result to report, which must not
// call the device. If ctx ends, it returns that error and leaves the rest live.
func WaitAll(ctx context.Context, requests []Request, report func(int, Status, error)) (err error) {
	if trace.Wanted(ctx) {
		at := func(i int) Request { return requests[i] }
		defer trace.Begin(callOnMany("WaitAll", len(requests), at)).End()
	}
	var locked heldLock
	for i := range requests {
		r := &requests[i]
		o := r.op
		if o == nil {
			report(i, Status{}, nil)
			continue
		}
		if locked.moveTo(o.dev) {
			o.dev.engine.Flush()
		}
		if !r.current() {
			*r = Request{}
			report(i, Status{}, errStaleRequest)
			continue
		}
		if o.state != opDone && !o.recvFast(true) {
			if err = o.waitWithLast(ctx, requests[len(requests)-1]); err != nil {
				break
			}
		}
		*r = Request{}
		status, err := o.collect()
		report(i, status, err)
	}
	locked.release()
	return err
}

// waitWithLast waits for the op, but first for the last of its list, which takes a whole burst in one go.
func (o *op) waitWithLast(ctx context.Context, last Request) error {
	if last.op != nil && last.op.dev == o.dev && last.current() && last.op.state != opDone {
		o.waiter = &o.dev.nobody
		_ = last.op.wait(ctx) // if ctx has ended, the next wait says so
		o.waiter = nil
	}
	return o.await(ctx)
}

// FirstEnded returns the first index from start up to n whose request is zero or has ended, or -1. It
// skips those that are nil, and does not poll. at must not call the device.
func FirstEnded(start, n int, at func(int) *Request) int {
	var locked heldLock
	defer locked.release()
	for i := start; i < n; i++ {
		r := at(i)
		if r == nil {
			continue
		}
		if r.op == nil {
			return i
		}
		if locked.moveTo(r.op.dev) {
			r.op.dev.catchUpWithSelf()
		}
		if r.op.gen != r.gen || r.op.state == opDone {
			return i
		}
	}
	return -1
}

// A heldLock lets a walk over requests take their device's lock only once.
type heldLock struct{ dev *Device }

// moveTo locks d instead of the last device, and reports whether that is a change.
func (h *heldLock) moveTo(d *Device) bool {
	changes := h.dev != d
	if changes {
		h.take(d)
	}
	return changes
}

func (h *heldLock) take(d *Device) {
	h.release()
	h.dev = d
	d.lock()
}

func (h *heldLock) release() {
	if h.dev != nil {
		h.dev.unlock()
	}
}

// WaitAny waits for one of n requests, and returns its index, or -1 if none is live.
// An index of -1 with an error means that ctx has ended.
func WaitAny(ctx context.Context, n int, at func(int) *Request) (int, Status, error) {
	var d *Device
	mixed := false
	for i := range n {
		if o := at(i).op; o != nil {
			mixed = mixed || d != nil && d != o.dev
			d = o.dev
		}
	}
	first, err := -1, error(nil)
	if mixed {
		first, err = awaitAcrossDevices(ctx, n, at)
	} else if d != nil {
		first, err = d.AwaitAny(ctx, n, func(i int) Request { return *at(i) })
	}
	if first < 0 {
		return -1, Status{}, err
	}
	status, err := at(first).Wait(ctx)
	return first, status, err
}

// AwaitAny returns the index of a request that Wait will not block on. At least one must
// be live, and all that are must be d's.
func (d *Device) AwaitAny(ctx context.Context, n int, at func(int) Request) (first int, err error) {
	if trace.Wanted(ctx) {
		defer trace.Begin(callOnMany("WaitAny", n, at)).End()
	}
	d.lock()
	defer d.unlock()
	w := d.engine.NewWaiter()
	defer d.engine.FreeWaiter(w)
	for err == nil {
		for i := range n {
			if r := at(i); r.op != nil && (!r.current() || r.op.state == opDone) {
				return i, nil
			}
		}
		setWaiter := func(w *progress.Waiter) {
			for i := range n {
				if o := at(i).op; o != nil {
					o.waiter = w
				}
			}
		}
		setWaiter(w)
		err = d.engine.Wait(ctx, w, d.cfg.Callers)
		setWaiter(nil)
	}
	return -1, err
}

// awaitAcrossDevices is AwaitAny for the rare list that mixes sessions, or has a request from [Failed].
func awaitAcrossDevices(ctx context.Context, n int, at func(int) *Request) (int, error) {
	// A case without a channel waits forever.
	cases := slices.Repeat([]reflect.SelectCase{{Dir: reflect.SelectRecv}}, n+1)
	cases[n].Chan = reflect.ValueOf(ctx.Done())
	for i := range n {
		if at(i).Ended() {
			return i, nil
		}
		if at(i).Live() {
			cases[i].Chan = reflect.ValueOf(at(i).Done())
		}
	}
	first, _, _ := reflect.Select(cases)
	if first == n {
		return -1, ctx.Err()
	}
	return first, nil
}
