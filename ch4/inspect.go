package ch4

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/explain"
)

// Only a goroutine itself can tell where it was called from, and finding out is too slow
// for every wait. So an inspection wakes each parked waiter, which notes its callers,
// finds that it is not ready, and parks again.

// A waitReport describes one parked waiter.
type waitReport struct {
	call     explain.Call
	requests int // that share the waiter
	callers  []uintptr
	located  *sync.WaitGroup
}

// locate notes the callers. It runs on the waiter's goroutine.
func (r *waitReport) locate() {
	const depth = 64
	r.callers = make([]uintptr, depth)
	r.callers = r.callers[:runtime.Callers(0, r.callers)]
	r.located.Done()
}

// Inspect describes this process, for the explanation of a hang.
func Inspect() (state explain.State) {
	for key := range devices.Range {
		key.(*Device).Inspect(&state)
	}
	state.AddStacks(explain.Stacks())
	return state
}

// Inspect adds to state what the device's callers wait for, and what it holds.
func (d *Device) Inspect(state *explain.State) {
	var located sync.WaitGroup
	d.lock()
	state.Names = append(state.Names, d.self.Process().Name)
	reports := d.inspectWaiters(state, &located)
	for c := range d.comms.all {
		if c.bound {
			c.listUnmatched(&state.Unmatched)
		}
	}
	d.unlock()
	located.Wait()
	for _, r := range reports {
		r.call.Place = explain.Locate(r.callers)
		state.Calls = append(state.Calls, r.call)
	}
}

// inspectWaiters lists each unfinished op in the report of its parked waiter, or else in state.
func (d *Device) inspectWaiters(state *explain.State, located *sync.WaitGroup) (reports []*waitReport) {
	byWaiter := map[*progress.Waiter]*waitReport{}
	for _, o := range slices.SortedFunc(d.unfinished, compareOps) {
		w := o.waiter
		if o.batch != nil {
			w = o.batch.whole.waiter
		} else if o.isHelped() {
			w = o.comm.collectiveWaiter()
		}
		if w != nil && byWaiter[w] == nil {
			r := &waitReport{located: located}
			r.call.Waited = d.engine.Visit(w, r.locate)
			if r.call.Waited > 0 {
				byWaiter[w] = r
				reports = append(reports, r)
				located.Add(1)
			}
		}
		r := byWaiter[w]
		if r != nil && o.waiter == w {
			r.requests++
			r.call.Any = r.requests > 1
		}
		switch {
		case o.kind == opBatch: // its parts say more
		case o.tag.Offset() == Collective && slices.ContainsFunc(o.comm.pending, (*op).isHelped): // and so does the task
		case r != nil:
			r.call.For.Add(o.explain)
		case o.tag.Offset() == user:
			state.Pending.Add(o.explain)
		}
	}
	return reports
}

func (o *op) isHelped() bool { return o.help != nil && o.waiter == &o.dev.nobody }

// collectiveWaiter returns the waiter of a step of c's collective, which a caller may be running
// in place of its wait for that collective's request.
func (c *Comm) collectiveWaiter() *progress.Waiter {
	for _, o := range c.pending {
		if o.tag.Offset() == Collective && o.waiter != nil && o.waiter != &c.dev.nobody {
			return o.waiter
		}
	}
	return nil
}

// compareOps orders ops alike on ranks that have done the same, unlike their places in the pool.
func compareOps(a, b *op) int {
	order := func(o *op) int {
		if o.state == opPosted {
			return int(o.sequence)
		}
		return (o.rank - o.comm.Rank() + o.comm.remote.Size) % max(o.comm.remote.Size, 1)
	}
	return cmp.Or(
		cmp.Compare(a.comm.name, b.comm.name),
		cmp.Compare(a.state, b.state),
		cmp.Compare(order(a), order(b)),
		cmp.Compare(a.tag, b.tag),
	)
}

func (o *op) explain() explain.Transfer {
	c := o.comm
	t := c.transfer(explain.Receive, o.rank, o.tag)
	switch {
	case o.kind == opTask:
		t.Kind, t.Task = explain.Task, o.task
	case o.tag.Offset() != user:
		t.Kind = explain.Step
	case o.kind.sends():
		t.Kind = explain.Send
	case o.kind != opRecv:
		t.Kind = explain.Probe
	}
	if o.peer != nil {
		t.Who = new(o.peer.Process().Name)
	}
	return t
}

func (c *Comm) transfer(kind explain.Kind, peer int, tag Tag) explain.Transfer {
	return explain.Transfer{
		Kind: kind,
		Comm: c.name,
		Me:   c.Rank(),
		Size: c.remote.Size,
		Peer: max(peer, explain.Any),
		Tag:  int(max(tag, explain.Any)),
	}
}

func (c *Comm) listUnmatched(list *explain.List) {
	for e := range c.unexpected.All() {
		msg := headerOf(e)
		if msg.envelope.Offset() != user {
			continue
		}
		list.Add(func() explain.Transfer {
			t := c.transfer(explain.Receive, msg.envelope.Source()-c.remote.Start, msg.envelope.Tag())
			t.Who = new(msg.peer.Process().Name)
			return t
		})
	}
}

// A Census counts what the devices of this process hold, so that tests can see them let go.
type Census struct{ Devices, Tables, Connections, Comms, Requests int }

// TakeCensus returns the present counts.
func TakeCensus() (n Census) {
	for key := range devices.Range {
		d := key.(*Device)
		d.lock()
		n.Devices++
		tables, conns := d.conns.Count()
		n.Tables += tables
		n.Connections += conns
		for range d.comms.all {
			n.Comms++
		}
		for _, o := range d.ops.all {
			if o.state != opFree {
				n.Requests++
			}
		}
		d.unlock()
	}
	return n
}
