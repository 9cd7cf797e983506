// Package progress is the progress engine: it decides who polls the transports, and when a
// caller that waits spins, yields or sleeps. It knows nothing of ranks, tags or requests.
//
// The goroutine that waits does the polling, so a message crosses no channel and no goroutine
// switch. When nobody does, a background goroutine polls, or sleeps on the sources' descriptors.
//
// # States of a waiter (wait.go)
//
//	        a Goroutine, and there is no poller    nothing arrives for tune.SpinTime
//	Wait --+---------------------------> POLLER ---------------------------------> PARKED
//	       |                               ^                                         ^
//	       |  a Goroutine, and there       | the poller leaves or parks,             |
//	       |  is a poller                  | and wakes the first follower            |
//	       +--------------------------> FOLLOWER (parked too)                        |
//	       |                                                                         |
//	       |  a Thread                     nothing arrives for tune.SpinTime         |
//	       +--------------------------> SHARING (threads poll in turns) -------------+
//	       |                                                                         |
//	       +--- polling cannot help, as Waiter.Kind says ----------------------------+
//
// In every state, Wait returns once the waiter has been given to [Engine.Wake], its [Condition]
// holds, or its context has ended. Wake is called by whoever completes the operation, usually
// from inside a source's Poll. It sets a flag, and sends on the waiter's channel if that is parked.
//
// # States of the background goroutine (background.go)
//
//	          its timer fires, which polls postpone,
//	          or WakeBackground                          a poll finds nothing, and
//	          (as the last poller parks)                 every source is armed
//	STANDBY ------------------------------------> POLLING ------------------------> ASLEEP
//	 ^   ^                                         |   ^                             |  |
//	 |   +------------ somebody else polls --------+   +--- a descriptor is ready ---+  |
//	 +----------------------------------------------------------------------------------+
//	                         Disarm: somebody else has touched a source
//
// So no event is missed: at any time a waiter polls, or a follower has been woken to, or the
// background goroutine is polling, is asleep on armed sources, or has a timer running.
//
// # The lock (lock.go)
//
// One lock guards the engine, its sources and whatever their callbacks reach. Methods expect it
// held unless they say otherwise. Those that wait or yield release it meanwhile. One poll does a
// bounded amount of work, and anything long goes through [Engine.Defer].
//
// How long anybody spins, and when that turns into yielding, is decided in backoff.go. To that,
// wait.go adds the turns that threads take.
package progress

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/methane/methane/internal/fifo"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// A Source is something to poll. Its methods are those of [netmod.Transport], and never block.
type Source interface {
	// Poll does a bounded amount of work, and reports whether anything happened.
	Poll() bool
	// Arm returns for how long Fd can be trusted to tell of any work. The next Poll undoes it.
	Arm() time.Duration
	// Fd is the descriptor to sleep on, or -1.
	Fd() int
}

type source struct {
	Source
	watchable netmod.Watchable // the source, if it is one
	network   bool             // each poll is a system call
}

// An Engine makes progress for one rank. Before Start, only its lock may be used.
type Engine struct {
	lock
	sources      []source
	triesPerPoll int // what a poll counts as in a Backoff
	hasNetwork   bool
	polls        uint64 // so far
	batched      bool   // a source may be holding packets back until the next poll

	waiters
	background

	callbacks, deferred fifo.Queue[func()]
	begun               uint64         // numbers the deferred work
	running             []uint64       // the numbers of what has not finished, in rising order
	workers             sync.WaitGroup // the background goroutine, and those that it starts
	stopped             bool
}

// Start starts the background goroutine. callers is the mode of the program's own calls. The lock is
// not held. Stop must follow even if it fails.
func (e *Engine) Start(host Host, callers Mode) error {
	engines.Add(1)
	e.cores.init(host)
	e.polls = 1 // callers use zero for "before any poll"
	e.triesPerPoll, e.callers = 1, callers
	e.spareP = runtime.GOMAXPROCS(0) == 2 && host.Cores < 2*host.Ranks
	if err := e.sleeper.open(); err != nil {
		return err
	}
	e.workers.Go(e.runBackground)
	return nil
}

// Stop returns when the background goroutine and all deferred work have ended. No source is
// polled afterwards. The lock is not held.
func (e *Engine) Stop() {
	e.Lock()
	e.stopped = true
	e.sources = nil
	e.interrupt()
	e.Unlock()
	e.workers.Wait()
	e.Lock()
	defer e.Unlock()
	e.FinishDeferred()
	e.sleeper.close()
	engines.Add(-1)
}

// Add has s polled, ahead of the sources that were added before it. The polls of a network are
// system calls, which a wait on shared memory mostly leaves out.
func (e *Engine) Add(s Source, network bool) error {
	if e.stopped {
		return nil
	}
	watchable, _ := s.(netmod.Watchable)
	e.sources = slices.Insert(e.sources, 0, source{s, watchable, network})
	if network { // the peer must see a yield in time to notice a shared core
		e.triesPerPoll = triesPerSyscall
		e.hasNetwork = true
	}
	e.Disarm()
	return e.sleeper.add(s.Fd())
}

// Poll polls every source once, and reports whether anything happened. It keeps the lock throughout.
func (e *Engine) Poll() (happened bool) {
	e.polled = true
	e.Disarm()
	e.polls++
	if e.polls%pollsPerTimerCheck == 0 {
		e.postponeTimer()
	}
	local := !e.batched && e.poller != nil && e.poller.Local
	e.batched = false
	for _, s := range e.sources {
		skip := s.network && local && e.polls%uint64(tune.NetworkPollEvery) != 0
		happened = !skip && s.Poll() || happened
	}
	return happened
}

// PollOnce is Poll for a caller that will not poll again, such as the reader of a control socket.
// It leaves the background goroutine in charge if that was.
func (e *Engine) PollOnce() {
	polled := e.polled
	e.Poll()
	if !polled {
		e.WakeBackground()
	}
}

// PollAndCall polls, and calls the callbacks that result. It releases the lock for those.
func (e *Engine) PollAndCall() {
	e.Poll()
	e.runCallbacks()
}

// Drain is Poll for a caller that wants all that has arrived, whatever the poller waits for.
func (e *Engine) Drain() bool { return e.pollFor(nil) }

// Progress polls and runs the work that results, unless a poller is doing so already.
func (e *Engine) Progress() {
	if e.poller == nil {
		e.Poll()
		e.runPending()
	}
}

// Relax follows a test that came to nothing. It runs pending work and lets others have the core,
// since the program may be testing in a loop. With delegated, another goroutine has to end the operation.
func (e *Engine) Relax(delegated bool) {
	e.runPending()
	if e.cores.sharesP() || e.Crowded() || delegated {
		e.Unlock()
		e.Yield()
		if delegated && !e.Crowded() {
			spin.YieldCore()
		}
		e.Lock()
	}
}

// MayBeQuiet reports whether tests could do without polls. The lock need not be held. They cannot
// if they have to yield.
func (e *Engine) MayBeQuiet() bool { return !e.Crowded() && !e.cores.sharesP() }

// Watch appends the words of which one will have changed when a poll has anything to do, if there
// is such a list. It holds until somebody next takes the lock.
func (e *Engine) Watch(words []netmod.Word) (_ []netmod.Word, ok bool) {
	ok = !e.Pending() && !e.batched && !e.asleep && !e.stopped
	for i := 0; i < len(e.sources) && ok; i++ {
		if ok = e.sources[i].watchable != nil; ok {
			words, ok = e.sources[i].watchable.Watch(words)
		}
	}
	return words, ok
}

// Polls counts the polls so far, from 1.
func (e *Engine) Polls() uint64 { return e.polls }

// MaySkipPoll reports whether a caller may read one link directly instead of polling: nobody else
// depends on a poll, and no source is armed. It says no now and then, for the other links' sake.
func (e *Engine) MaySkipPoll() bool {
	const realPollEvery = 8 * pollsPerTimerCheck // so that the real poll also postpones the timer
	return (e.polls+1)%realPollEvery != 0 && !e.asleep && !e.batched &&
		e.poller == nil && e.woken|e.sharing == 0
}

// SkippedPoll counts a direct read as a poll.
func (e *Engine) SkippedPoll() { e.polls++ }

// ShouldBatch reports whether a send should be held back to share a packet. Goroutines that one
// packet has woken mostly answer in turn. The last of them to run, or the poller, sends the batch.
func (e *Engine) ShouldBatch() bool { return e.woken > 0 }

// Sent follows a send that leaves work for a poll. With batched, the source is holding the packet back.
func (e *Engine) Sent(batched bool) {
	e.Disarm()
	if batched {
		e.batched = true
		e.hurry()
	}
}

// Flush sends the packets that are being held back.
func (e *Engine) Flush() {
	if e.batched {
		e.Poll()
	}
}

// Callback has f called without the lock, by whoever polls next. It must be short, and may start
// operations but not wait for any. It may never be called if the engine is stopped.
func (e *Engine) Callback(f func()) {
	e.callbacks.Push(f)
	if e.asleep {
		e.interrupt()
	}
}

// Defer has a piece of a long copy or a system call done soon, without the lock, and followed by a
// poll. Usually the poller does it, and leaves the polling to others meanwhile. It may take the lock.
func (e *Engine) Defer(work func()) {
	if e.stopped {
		go work()
		return
	}
	e.deferred.Push(work)
	if e.asleep {
		e.interrupt()
	}
}

// Pending reports whether callbacks or deferred work wait to be run.
func (e *Engine) Pending() bool { return e.callbacks.Len()+e.deferred.Len() > 0 }

func (e *Engine) runPending() {
	e.runCallbacks()
	e.runDeferred()
}

func (e *Engine) runCallbacks() {
	for e.callbacks.Len() > 0 {
		e.runCallback()
	}
}

// runCallback calls the first callback without the lock, and lets a follower poll meanwhile.
func (e *Engine) runCallback() {
	f := e.callbacks.Pop()
	e.handOver()
	e.Unlock()
	f()
	e.Lock()
}

// runDeferred does likewise with all the deferred work. It shares no helper with runCallback: that work
// is mostly a system call, after which each further return is mispredicted.
func (e *Engine) runDeferred() {
	for e.deferred.Len() > 0 {
		e.begun++
		number := e.begun
		e.running = append(e.running, number)
		work := e.deferred.Pop()
		e.handOver()
		e.Unlock()
		work()
		e.Lock()
		i := slices.Index(e.running, number)
		e.running = slices.Delete(e.running, i, i+1)
		e.Disarm()
	}
}

// FinishDeferred does the deferred work, and waits for what other goroutines have begun of it.
func (e *Engine) FinishDeferred() {
	e.runDeferred()
	for last := e.begun; len(e.running) > 0 && e.running[0] <= last; {
		e.Unlock()
		time.Sleep(tune.LockSleep)
		e.Lock()
	}
}
