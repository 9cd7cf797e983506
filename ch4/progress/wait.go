package progress

import (
	"container/ring"
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
)

// This file has the waiter's states, which engine.go draws: Wait picks one, and spin and
// park are the states themselves. A waiter belongs to its goroutine from NewWaiter to FreeWaiter.
// Others touch it only under the lock.

// A Mode says what kind of caller waits.
type Mode uint8

const (
	// Goroutine is a caller that is cheap to park, and to switch away from.
	Goroutine Mode = iota
	// Thread is a call from C. Its goroutine is locked to the caller's thread, so parking it,
	// or even letting another goroutine run, takes several switches between threads. It yields
	// the core instead, which takes one, and counts on the front end to give it a P of its own.
	Thread
)

// A Kind says what can end a wait, and so who should poll during it.
type Kind uint8

const (
	// Active waits for something that a poll brings. The waiter polls.
	Active Kind = iota
	// Passive waits for something slow, such as a handshake. The background goroutine polls.
	Passive
	// Delegated waits for another goroutine of this rank, which polls for itself.
	Delegated
)

// A Condition ends a wait without a call of [Engine.Wake]. It is typically on a word in shared memory.
type Condition interface {
	// Holds is asked after each of the waiter's polls, before it parks, and after [Engine.Broadcast].
	Holds() bool
	// Sleeping is told when the waiter is about to park, and when it is back. In between, whoever
	// makes the condition true must cause a Broadcast. Holds is asked once more after
	// Sleeping(true), so a writer that stores and then looks for sleepers misses none.
	Sleeping(bool)
}

// A Waiter is one call of [Engine.Wait]. Its caller sets the exported fields beforehand.
type Waiter struct {
	Kind  Kind
	Local bool      // no network can bring what it waits for
	Cond  Condition // or nil

	ready    bool // Wake has been called, or Cond has held
	mayPoll  bool // it has yet to use up its time as the poller
	parked   bool
	yielded  bool // it is SHARING, and has yielded its core
	wake     chan struct{}
	parkedAt time.Duration // for the first time, or 0
	visitor  func()        // see Visit
	place    ring.Ring     // among the followers; its value is the waiter
}

type waiters struct {
	poller      *Waiter
	followers   ring.Ring     // parked only because there is a poller; this element is the head
	conditional []*Waiter     // parked with a Condition
	sharing     int           // threads in spin
	woken       int           // waiters that were woken, and have yet to take the lock
	runnable    bool          // a waiter was unparked since the poller last stepped aside
	yieldedP    time.Duration // when an idle poller last did
	earned      earnedSpin
	free        []*Waiter
}

// NewWaiter returns an Active waiter.
func (e *Engine) NewWaiter() *Waiter {
	last := len(e.free) - 1
	if last < 0 {
		w := &Waiter{wake: make(chan struct{}, 1)}
		w.place.Value = w
		return w
	}
	w := e.free[last]
	e.free = e.free[:last]
	return w
}

// FreeWaiter recycles a waiter that nobody will wake any more.
func (e *Engine) FreeWaiter(w *Waiter) {
	w.Kind = Active
	w.Local = false
	w.Cond = nil
	w.parkedAt = 0
	e.free = append(e.free, w)
}

func (w *Waiter) done() bool {
	w.ready = w.ready || w.Cond != nil && w.Cond.Holds()
	return w.ready
}

// Wait returns nil when w has been woken or its condition holds, or else the context's error.
func (e *Engine) Wait(ctx context.Context, w *Waiter, mode Mode) (err error) {
	w.ready = false
	w.mayPoll = w.Kind == Active
	for !w.done() && err == nil {
		if w.mayPoll && (mode == Thread || e.poller == nil) {
			err = e.spin(ctx, w, mode)
		} else {
			err = e.park(ctx, w)
		}
	}
	e.handOver()
	if w.ready {
		return nil
	}
	return err
}

// Until waits for a condition on state that the lock guards. Whoever changes that state calls Broadcast.
func (e *Engine) Until(ctx context.Context, done func() bool) error {
	if !done() {
		e.Poll()
	}
	w := e.NewWaiter()
	defer e.FreeWaiter(w)
	w.Kind = Passive
	w.Cond = predicate(done)
	return e.Wait(ctx, w, Goroutine)
}

type predicate func() bool

func (p predicate) Holds() bool { return p() }
func (predicate) Sleeping(bool) {}

// Wake ends w's wait.
func (e *Engine) Wake(w *Waiter) {
	if w.yielded && !w.ready {
		e.woken++
	}
	w.ready = true
	if w.parked { // which the poller itself is not, and spares it the call
		e.unpark(w)
	}
}

// Broadcast has every parked waiter with a Condition look at it again.
func (e *Engine) Broadcast() {
	for _, w := range e.conditional {
		e.unpark(w)
	}
}

// PollerReady reports whether the poller has what it waits for, so that a poll should end soon.
func (e *Engine) PollerReady() bool { return e.poller != nil && e.poller.ready }

// Visit has f called on w's own goroutine, with the lock held, if w is parked. It returns for how
// long w has been, or 0. The wait goes on afterwards.
func (e *Engine) Visit(w *Waiter, f func()) time.Duration {
	if !w.parked {
		return 0
	}
	w.visitor = f
	e.unpark(w)
	return max(spin.Clock()-w.parkedAt, 1)
}

func (e *Engine) unpark(w *Waiter) {
	if !w.parked {
		return
	}
	if w.mayPoll { // a follower, which goes first so that handOver wakes no other
		e.followers.Link(w.unlink())
	}
	w.parked = false
	e.runnable = true
	e.woken++
	w.wake <- struct{}{}
}

// unlink takes w out of the followers, and returns its place.
func (w *Waiter) unlink() *ring.Ring { return w.place.Prev().Unlink(1) }

// handOver wakes a follower to be the poller if there is none, and reports whether one will be.
// One that has been woken already will poll, or hand over in its turn.
func (e *Engine) handOver() bool {
	first, ok := e.followers.Next().Value.(*Waiter)
	if !ok || e.poller != nil {
		return false
	}
	e.unpark(first)
	return true
}

// spin polls until w is ready or has spun in vain: the states POLLER and SHARING. It also gives up
// its role to do deferred work, so that another may poll meanwhile.
func (e *Engine) spin(ctx context.Context, w *Waiter, mode Mode) (err error) {
	if mode == Thread {
		e.sharing++
	} else {
		e.poller = w
	}
	e.runnable = false
	b := e.cores.backoff(tune.SpinTime)
	b.mode = mode
	inTurns := false           // this thread has met others, which may need its core even between their calls
	var turnEnds time.Duration // 0 before a turn begins
	for !w.ready && w.mayPoll && err == nil {
		for i := e.woken; i > 0 && e.batched && e.ShouldBatch() && !w.ready; i-- {
			e.stepAside(w, mode) // for those whose packets can still join the batch
		}
		happened := !w.ready && e.pollFor(w)
		e.runCallbacks()
		if w.done() {
			break
		}
		if e.deferred.Len() > 0 {
			err = ctx.Err() // while transfers follow each other, no poll gets as far as the check below
			break
		}
		if happened && !e.runnable && e.sharing <= 1 { // traffic that only serves others is no reason to stay
			b.start = 0
		}
		w.mayPoll = b.count(e.triesPerPoll) || e.spinLonger(&b)
		if b.tries == 0 || b.yielding {
			err = ctx.Err()
		}
		wanted := e.runnable || e.contended()
		inTurns = inTurns || mode == Thread && (wanted || e.sharing > 1)
		if inTurns && turnEnds == 0 {
			turnEnds = spin.Clock() + e.turnOf(w)
		}
		switch {
		case wanted || inTurns && (e.Crowded() || spin.Clock() > turnEnds):
			e.stepAside(w, mode)
			turnEnds = 0
		case happened || inTurns:
		case mode == Goroutine && b.now-e.yieldedP > tune.YieldPEvery:
			e.yieldedP = b.now
			e.stepAside(w, mode)
		case b.yielding || e.cores.sharesP():
			e.Unlock()
			inTime := b.Wait()
			e.Lock()
			w.mayPoll = w.mayPoll && (inTime || e.spinLonger(&b))
		default:
			spin.Pause()
		}
	}
	if mode == Thread {
		e.sharing--
	} else {
		e.poller = nil
	}
	e.runCallbacks() // runPending would add a return; see runDeferred
	if e.deferred.Len() > 0 {
		e.runDeferred()
	}
	e.flushIfLast()
	return err
}

// turnOf returns how long a thread polls for w before it yields to another.
func (e *Engine) turnOf(w *Waiter) time.Duration {
	if e.hasNetwork && !w.Local {
		return tune.NetworkThreadTurn
	}
	return tune.ThreadTurn
}

// pollFor polls as the poller w would. A thread has that role only for a poll at a time.
func (e *Engine) pollFor(w *Waiter) bool {
	poller := e.poller
	e.poller = w
	happened := e.Poll()
	e.poller = poller
	return happened
}

// stepAside lets the other callers in this process run, and take the lock.
func (e *Engine) stepAside(w *Waiter, mode Mode) {
	e.runnable = false
	if mode == Goroutine {
		e.Unlock()
		runtime.Gosched()
		e.Lock()
		return
	}
	w.yielded = true
	e.Unlock()
	e.cores.offerCore()
	e.Lock()
	w.yielded = false
	if w.ready {
		e.woken--
	}
}

// park sleeps until w is unparked: the states FOLLOWER and PARKED.
func (e *Engine) park(ctx context.Context, w *Waiter) error {
	if w.Cond != nil {
		w.Cond.Sleeping(true)
		defer w.Cond.Sleeping(false)
		if w.done() {
			return nil
		}
		e.conditional = append(e.conditional, w)
	}
	if w.mayPoll {
		e.followers.Prev().Link(&w.place)
		e.countHandover()
	} else if !e.handOver() && w.Kind != Delegated {
		e.WakeBackground()
	}
	if !w.mayPoll && w.Kind != Delegated { // or another caller's poll now and then would keep it waiting
		e.urgent++
		defer func() { e.urgent-- }()
	}
	err := e.block(ctx, w)
	w.unlink()
	e.conditional = slices.DeleteFunc(e.conditional, func(other *Waiter) bool { return other == w })
	if w.visitor != nil {
		w.visitor()
		w.visitor = nil
	}
	e.flushIfLast()
	return err
}

// block releases the lock until w is unparked or the context ends.
func (e *Engine) block(ctx context.Context, w *Waiter) (err error) {
	if w.parkedAt == 0 {
		w.parkedAt = spin.Clock()
	}
	w.parked = true
	e.Unlock()
	if done := ctx.Done(); done == nil { // a plain receive is half the cost of a select
		<-w.wake
	} else {
		select {
		case <-w.wake:
		case <-done:
			err = ctx.Err()
		}
	}
	e.Lock()
	if !w.parked {
		e.woken--
		if err != nil { // it was unparked as well
			<-w.wake
		}
	}
	w.parked = false
	return err
}

// flushIfLast sends the batch if no other waiter is going to add to it, or to poll.
func (e *Engine) flushIfLast() {
	if e.batched && !e.ShouldBatch() && e.poller == nil && e.sharing == 0 {
		e.PollOnce()
	}
}
