package progress

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/methane/methane/internal/tune"
)

// receive starts a wait on another goroutine. It returns its waiter, and a channel for its result.
func receive(ctx context.Context, e *Engine, kind Kind, mode Mode) (w *Waiter, result chan error) {
	result = make(chan error, 1)
	e.Lock()
	w = e.NewWaiter()
	w.Kind = kind
	go func() { // which inherits the lock, so that no Wake can come first
		defer e.Unlock()
		err := e.Wait(ctx, w, mode)
		if err == nil {
			err = ctx.Err()
		}
		result <- err
	}()
	return w, result
}

func TestOthersMakeProgressDuringDeferredWork(t *testing.T) {
	for _, kind := range []Kind{Active, Passive} { // the work falls to a poller, or to the background goroutine
		for _, mode := range []Mode{Goroutine, Thread} {
			t.Run(fmt.Sprint("kind ", kind, " mode ", mode), func(t *testing.T) {
				set(t, &tune.SpinTime, time.Hour)
				e, source := start(t, roomy, Goroutine, false)
				ctx := deadline(t)
				large, largeResult := receive(ctx, e, kind, mode)
				small, smallResult := receive(ctx, e, kind, mode)
				copying, resume := make(chan struct{}), make(chan struct{})
				source.deliver(func() {
					e.Defer(func() {
						close(copying)
						<-resume
						source.deliver(func() { e.Wake(large) })
					})
				})
				select {
				case <-copying:
				case <-ctx.Done():
				}
				// Either waiter may have taken the work. The other one, and a newcomer, must be served.
				late, lateResult := receive(ctx, e, kind, mode)
				source.deliver(func() { e.Wake(late) })
				err := <-lateResult
				source.deliver(func() { e.Wake(small) })
				close(resume)
				must(t, err)
				must(t, <-smallResult)
				must(t, <-largeResult)
			})
		}
	}
}

// Work that is deferred later, and ends sooner, must not count for it.
func TestFinishDeferredWaitsForWorkThatAnotherHasBegun(t *testing.T) {
	e, _ := start(t, roomy, Goroutine, false)
	ctx := deadline(t)
	begun, resume := make(chan struct{}), make(chan struct{})
	var finished atomic.Bool
	go locked(e, func() {
		e.Defer(func() {
			close(begun)
			<-resume
			finished.Store(true)
		})
		e.Relax(false)
	})
	select {
	case <-begun:
	case <-ctx.Done():
		t.Fatal("the work was never begun")
	}
	locked(e, func() {
		e.Defer(func() {
			locked(e, func() {
				e.Defer(func() { time.AfterFunc(10*time.Millisecond, func() { close(resume) }) })
			})
		})
		e.FinishDeferred()
	})
	if !finished.Load() {
		t.Error("FinishDeferred has returned early")
	}
}

func TestStopFinishesDeferredWork(t *testing.T) {
	var e Engine
	must(t, e.Start(roomy, Goroutine))
	var done atomic.Int32
	locked(&e, func() {
		for range 3 {
			e.Defer(func() { locked(&e, func() { done.Add(1) }) })
		}
	})
	e.Stop()
	if done.Load() != 3 {
		t.Errorf("%d of 3 pieces of work were done", done.Load())
	}
}

// Threads are expensive to park, so they share the polling where goroutines would be followers.
func TestTheModeDecidesHowASecondCallerWaits(t *testing.T) {
	for mode, state := range map[Mode]func(*Engine) bool{
		Goroutine: func(e *Engine) bool { return len(followers(e)) == 1 && e.sharing == 0 },
		Thread:    func(e *Engine) bool { return len(followers(e)) == 0 && e.sharing == 2 },
	} {
		t.Run(fmt.Sprint("mode ", mode), func(t *testing.T) {
			set(t, &tune.SpinTime, time.Hour)
			e, source := start(t, roomy, Goroutine, false)
			ctx := deadline(t)
			first, firstResult := receive(ctx, e, Active, mode)
			second, secondResult := receive(ctx, e, Active, mode)
			if !observe(ctx, e, func() bool { return state(e) }) {
				t.Error("the waiters did not reach the expected states")
			}
			source.deliver(func() { e.Wake(first) })
			source.deliver(func() { e.Wake(second) })
			must(t, <-firstResult)
			must(t, <-secondResult)
		})
	}
}

// A lateWord is stored just as its waiter is about to sleep, by a writer that has seen no sleeper.
type lateWord struct{ stored bool }

func (w *lateWord) Holds() bool   { return w.stored }
func (w *lateWord) Sleeping(bool) { w.stored = true }

func TestAConditionIsAskedAgainBeforeSleeping(t *testing.T) {
	e, _ := start(t, roomy, Goroutine, false)
	ctx := deadline(t)
	locked(e, func() {
		w := e.NewWaiter()
		w.Cond = new(lateWord)
		must(t, e.Wait(ctx, w, Goroutine))
		must(t, ctx.Err())
	})
}

func TestAnIdleEngineStopsPolling(t *testing.T) {
	e, source := start(t, roomy, Goroutine, false)
	ctx := deadline(t)
	w, result := receive(ctx, e, Active, Goroutine)
	var polls uint64
	observe(ctx, e, func() bool {
		polls = e.Polls()
		return w.parked && e.asleep
	})
	time.Sleep(20 * tune.Takeover)
	locked(e, func() {
		const spurious = 2 // a signal may end a sleep
		if more := e.Polls() - polls; more > spurious {
			t.Errorf("%d polls with nothing to do", more)
		}
	})
	source.deliver(func() { e.Wake(w) })
	must(t, <-result)
}

func TestABackoffYieldsAtOnceOnlyIfTheCoreIsWanted(t *testing.T) {
	for host, yields := range map[Host]bool{roomy: false, {Ranks: 8, Cores: 2}: true} {
		var e Engine
		e.cores.init(host)
		e.cores.oneP = false
		b := e.Backoff()
		if b.yielding != yields || (e.Pauses() == 0) != yields {
			t.Errorf("on %+v, a wait starts with yielding %v and %d pauses", host, b.yielding, e.Pauses())
		}
		for ctx := deadline(t); b.Wait(); {
			must(t, ctx.Err())
		}
	}
}

func TestOnlyAnUnboundRankLooksForItsShareOfTheCores(t *testing.T) {
	for hostCores, want := range map[int]int{runtime.NumCPU(): 1, 2 * runtime.NumCPU(): -1} {
		var c cores
		c.init(Host{Ranks: 2, Rank: 1, Cores: hostCores})
		if c.Rank != want {
			t.Errorf("with %d of %d cores, its place is %d, not %d", runtime.NumCPU(), hostCores, c.Rank, want)
		}
	}
}

// A busy source has a piece of a copy to defer at every poll, as during a stream of long messages.
type busy struct{ engine *Engine }

func (b busy) Poll() bool {
	b.engine.Defer(func() {})
	return true
}

func (busy) Arm() time.Duration { return 0 }
func (busy) Fd() int            { return -1 }

func TestAWaitSeesItsContextEndAmidDeferredWork(t *testing.T) {
	for _, mode := range []Mode{Goroutine, Thread} {
		e, _ := start(t, roomy, mode, false)
		locked(e, func() { must(t, e.Add(busy{e}, false)) })
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		w, result := receive(ended, e, Active, mode)
		select {
		case <-result:
		case <-deadline(t).Done():
			t.Errorf("in mode %d, the wait has outlasted its context", mode)
			locked(e, func() { e.Wake(w) })
		}
	}
}

func TestTheSparePIsKeptOnlyWhileGoroutinesTakeQuickTurns(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	for host, keeps := range map[Host]bool{roomy: false, {Ranks: 2, Cores: 2}: true} {
		t.Run(fmt.Sprintf("%+v", host), func(t *testing.T) {
			set(t, &tune.SpinTime, time.Hour)
			set(t, &tune.Takeover, 1000*time.Hour) // so that only this test wakes the background goroutine
			set(t, &tune.QuickHandovers, 2)
			e, source := start(t, host, Goroutine, false)
			ctx := deadline(t)
			locked(e, e.WakeBackground) // adding the source has sent it to STANDBY, if it was asleep by then
			if !observe(ctx, e, func() bool { return e.asleep }) {
				t.Fatal("the background goroutine does not go to sleep")
			}
			const turns = 16 // enough to outlast the halving as the goroutine goes to STANDBY
			results := map[*Waiter]chan error{}
			for range turns {
				w, result := receive(ctx, e, Active, Goroutine)
				results[w] = result
			}
			locked(e, func() {
				if e.holdsP() != keeps {
					t.Errorf("after %d turns, holdsP is %v", turns, !keeps)
				}
			})
			if !observe(ctx, e, func() bool { e.interrupt(); return !e.holdsP() }) {
				t.Error("the P is still kept, although the turns have stopped")
			}
			for w, result := range results {
				source.deliver(func() { e.Wake(w) })
				must(t, <-result)
			}
		})
	}
}

func TestTheTakeoverIsQuickOnlyWhileWorkIsUrgent(t *testing.T) {
	set(t, &tune.IdleTakeover, time.Hour)
	e, source := start(t, roomy, Goroutine, false)
	ctx, polled := deadline(t), false
	locked(e, func() {
		e.Poll()
		e.setTimer(e.takeover())
		source.local = append(source.local, func() { polled = true })
		if e.timeout != time.Hour {
			t.Errorf("with nothing urgent, the timer is set to %v", e.timeout)
		}
		e.AddUrgent()
	})
	if !observe(ctx, e, func() bool { return polled }) {
		t.Error("nobody took over")
	}
}

func TestWhoeverTakesTheLockRemovesTheQuietMark(t *testing.T) {
	var l lock
	l.Lock()
	l.UnlockQuiet()
	if word := *l.LockWord(); word == 0 || word&1 != 0 {
		t.Fatalf("a free lock with a mark is %#x", word)
	}
	l.Lock()
	if word := *l.LockWord(); word != 1 {
		t.Errorf("the held lock is %#x", word)
	}
	l.Unlock()
	if word := *l.LockWord(); word != 0 {
		t.Errorf("the lock is %#x", word)
	}
}
