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

// A question is what an inspection wants of one waiter.
type question struct {
	call     explain.Call
	requests int // that share the waiter
	callers  []uintptr
	answered *sync.WaitGroup
}

// answer runs on the waiter's goroutine.
func (q *question) answer() {
	const depth = 64
	q.callers = make([]uintptr, depth)
	q.callers = q.callers[:runtime.Callers(0, q.callers)]
	q.answered.Done()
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
	var answered sync.WaitGroup
	d.lock()
	state.Names = append(state.Names, d.self.Process().Name)
	questions := d.questionWaiters(state, &answered)
	for _, c := range d.comms {
		if c != nil && c.bound {
			c.listUnmatched(&state.Unmatched)
		}
	}
	d.unlock()
	answered.Wait()
	for _, q := range questions {
		q.call.Place = explain.Locate(q.callers)
		state.Calls = append(state.Calls, q.call)
	}
}

// questionWaiters gives each unfinished op to its parked waiter's question, or else to state.
func (d *Device) questionWaiters(state *explain.State, answered *sync.WaitGroup) (questions []*question) {
	asked := map[*progress.Waiter]*question{}
	for _, o := range slices.SortedFunc(d.unfinished(), compareOps) {
		w := o.waiter
		if o.batch != nil {
			w = o.batch.whole.waiter
		}
		if w != nil && asked[w] == nil {
			q := &question{answered: answered}
			q.call.Waited = d.engine.Visit(w, q.answer)
			if q.call.Waited > 0 {
				asked[w], questions = q, append(questions, q)
				answered.Add(1)
			}
		}
		q := asked[w]
		if q != nil && o.waiter == w {
			q.requests++
			q.call.Any = q.requests > 1
		}
		switch {
		case o.kind == opBatch: // its parts say more
		case q != nil:
			q.call.For.Add(o.explain)
		case o.tag.Offset() == user:
			state.Pending.Add(o.explain)
		}
	}
	return questions
}

// compareOps orders ops alike on ranks that have done the same, unlike their places in the pool.
func compareOps(a, b *op) int {
	order := func(o *op) int {
		if o.state == opPosted {
			return int(o.sequence)
		}
		return (o.rank - o.comm.Rank() + o.comm.remote.Size) % max(o.comm.remote.Size, 1)
	}
	return cmp.Or(cmp.Compare(a.comm.name, b.comm.name), cmp.Compare(a.state, b.state), cmp.Compare(order(a), order(b)), cmp.Compare(a.tag, b.tag))
}

func (o *op) explain() explain.Transfer {
	c := o.comm
	t := c.transfer(explain.Receive, o.rank, o.tag)
	switch {
	case o.kind == opTask:
		t.Kind, t.Task = explain.Task, o.extra.name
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
		Kind: kind, Comm: c.name, Me: c.Rank(), Size: c.remote.Size,
		Peer: max(peer, explain.Any), Tag: int(max(tag, explain.Any)),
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
