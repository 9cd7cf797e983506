package ch4

import (
	"context"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/ch4/progress"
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

// wait returns when the op has news, or with the context's error.
func (o *op) wait(ctx context.Context) error {
	if o.recvFast() {
		return nil
	}
	e := &o.dev.engine
	w := e.NewWaiter()
	w.Local = o.peer != nil && !o.peer.needsPoll
	switch {
	case o.kind == opAwait:
		w.Cond = &o.extra.counter
	case o.kind == opTask:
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

// Progress polls once, for a caller that loops without waiting for anything.
func (d *Device) Progress() {
	d.lock()
	defer d.unlock()
	if !d.closing {
		d.engine.Progress()
	}
}

// Backoff paces a short wait on shared memory, which needs no polling.
func (d *Device) Backoff() progress.Backoff { return d.engine.Backoff() }

// Yield lets others run if they need this core, for a caller that the program calls in a loop.
func (d *Device) Yield() { d.engine.Yield() }
