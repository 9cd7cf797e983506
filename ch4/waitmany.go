package ch4

import (
	"context"

	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/trace"
)

// WaitAll collects the requests in turn, and passes each result to report, which must not
// call the device. If ctx ends, it returns that error and leaves the rest live.
func WaitAll(ctx context.Context, requests []Request, report func(int, Status, error)) (err error) {
	if trace.Wanted(ctx) {
		defer trace.Begin(ctx, callOnMany("WaitAll", len(requests), func(i int) *Request { return &requests[i] })).End()
	}
	var d *Device
	for i := 0; i < len(requests) && err == nil; i++ {
		r := &requests[i]
		o := r.op
		if o == nil {
			report(i, Status{}, nil)
			continue
		}
		if o.dev != d {
			if d != nil {
				d.unlock()
			}
			d = o.dev
			d.lock()
			d.engine.Flush()
		}
		if !r.current() {
			*r = Request{}
			report(i, Status{}, errStaleRequest)
			continue
		}
		if o.state != opDone && !o.recvFast() {
			// Waiting for the last one first takes a whole burst in one go.
			if last := requests[len(requests)-1]; last.op != nil && last.op.dev == d && last.current() && last.op.state != opDone {
				o.waiter = &d.nobody
				_ = last.op.wait(ctx) // if ctx has ended, the next wait says so
			}
			if o.waiter = nil; o.state != opDone {
				if err = o.wait(ctx); err != nil {
					err = o.describe(err)
					break
				}
			}
		}
		*r = Request{}
		status, err := o.collect()
		report(i, status, err)
	}
	if d != nil {
		d.unlock()
	}
	return err
}

// WaitAny waits for one of n requests, and returns its index, or -1 if none is live.
// An index of -1 with an error means that ctx has ended.
func WaitAny(ctx context.Context, n int, at func(int) *Request) (int, Status, error) {
	var d *Device
	for i := range n {
		switch o := at(i).op; {
		case o == nil:
		case o.dev.cfg.Size == 0: // from Failed
			status, err := at(i).Wait(ctx)
			return i, status, err
		case d == nil:
			d = o.dev
		case o.dev != d:
			return waitAcrossDevices(ctx, n, at)
		}
	}
	if d == nil {
		return -1, Status{}, nil
	}
	first, err := d.AwaitAny(ctx, n, at)
	if err != nil {
		return -1, Status{}, err
	}
	status, err := at(first).Wait(ctx)
	return first, status, err
}

// AwaitAny returns the index of a request that Wait will not block on. At least one must
// be live, and all that are must be d's.
func (d *Device) AwaitAny(ctx context.Context, n int, at func(int) *Request) (first int, err error) {
	if trace.Wanted(ctx) {
		defer trace.Begin(ctx, callOnMany("WaitAny", n, at)).End()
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
		enlist := func(w *progress.Waiter) {
			for i := range n {
				if o := at(i).op; o != nil {
					o.waiter = w
				}
			}
		}
		enlist(w)
		err = d.engine.Wait(ctx, w, d.cfg.Callers)
		enlist(nil)
	}
	return -1, err
}

// waitAcrossDevices is for the rare list that mixes sessions.
func waitAcrossDevices(ctx context.Context, n int, at func(int) *Request) (int, Status, error) {
	ended := make(chan int, n)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	for i := range n {
		if r := *at(i); r.Live() {
			go func() {
				select {
				case <-r.Done():
					ended <- i
				case <-watching.Done():
				}
			}()
		}
	}
	select {
	case i := <-ended:
		status, err := at(i).Wait(ctx)
		return i, status, err
	case <-ctx.Done():
		return -1, Status{}, ctx.Err()
	}
}
