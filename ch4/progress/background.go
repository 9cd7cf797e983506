package progress

import (
	"runtime"
	"time"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// The background goroutine polls while the program does not, so that transfers and goodbyes advance
// meanwhile. engine.go draws its states. In STANDBY it waits for a timer alone, and the program's
// polls keep postponing that timer, because each wake-up would take the core from a rank for several
// switches between threads. For the same reason the timer is short only while some work is urgent.
// Every wake-up comes through setTimer, interrupt or an armed descriptor.

// The timer is looked at once in this many polls.
const pollsPerTimerCheck = 32

type background struct {
	polled    bool          // somebody else has, since the goroutine last looked
	asleep    bool          // the state is ASLEEP
	working   bool          // a goroutine that it started is doing deferred work
	timerSet  time.Duration // when
	timeout   time.Duration // and for how long
	urgent    int           // see AddUrgent
	calmed    time.Duration // when the end of urgent work last made the timer long
	handovers int           // waiters that have lately become followers; see standBy
	spareP    bool          // this rank has one core, and two Ps
	sleeper   sleeper
	holdingP  mem.RawSleeper // in place of the sleeper; see holdsP
}

// WakeBackground has the background goroutine take over now, as the caller will not poll.
func (e *Engine) WakeBackground() {
	e.polled = false
	if !e.asleep {
		e.interrupt()
	}
}

// Disarm must follow any use of a source that leaves work for a poll. Such work makes no descriptor
// ready, so a background goroutine that is ASLEEP has to go to STANDBY, whose timer brings it back.
func (e *Engine) Disarm() {
	if e.asleep {
		e.endSleep()
	}
}

func (e *Engine) endSleep() {
	e.setAsleep(false)
	e.setTimer(tune.Takeover)
}

// AddUrgent counts work that the program has left under way, and that a peer may soon be waiting on.
func (e *Engine) AddUrgent() {
	e.urgent++
	e.hurry()
}

// EndUrgent undoes AddUrgent. Work that comes and goes in quick turns changes the timer only now and then.
func (e *Engine) EndUrgent() {
	e.urgent--
	if e.urgent > 0 || e.timeout != tune.Takeover || e.batched {
		return
	}
	if now := spin.Clock(); now-e.calmed > tune.Takeover/2 {
		e.calmed = now
		e.resetTimer()
	}
}

// hurry has the background goroutine take over within tune.Takeover.
func (e *Engine) hurry() {
	if e.timeout > tune.Takeover && !e.asleep {
		e.setTimer(tune.Takeover)
	}
}

// takeover returns how long the program may leave the sources alone.
func (e *Engine) takeover() time.Duration {
	if e.urgent > 0 || e.batched || e.Pending() {
		return tune.Takeover
	}
	turns := min(max(e.cores.Ranks/max(e.cores.Cores, 1), 1), 4) // the program may only be waiting for its core
	return max(time.Duration(turns)*tune.IdleTakeover, tune.Takeover)
}

// setAsleep has the sleeper listen to the sources' descriptors only in ASLEEP. Otherwise each packet
// would wake the thread in Go's network poller, on the core of a goroutine that is polling.
func (e *Engine) setAsleep(asleep bool) {
	e.asleep = asleep
	for _, s := range e.sources {
		if fd := s.Fd(); fd >= 0 {
			e.sleeper.listen(fd, asleep)
		}
	}
}

// interrupt wakes the background goroutine in any state.
func (e *Engine) interrupt() {
	e.timeout = 0
	e.holdingP.Wake()
	e.sleeper.interrupt()
}

func (e *Engine) setTimer(timeout time.Duration) {
	e.timerSet, e.timeout = spin.Clock(), timeout
	e.sleeper.setTimer(timeout)
}

func (e *Engine) postponeTimer() {
	if spin.Clock()-e.timerSet > e.timeout/2 {
		e.resetTimer()
	}
}

// resetTimer also cancels an interrupt that the background goroutine has yet to see, so it must
// leave the timer alone if that goroutine has more to do than poll.
func (e *Engine) resetTimer() {
	if !e.holdsP() && !e.Pending() && !e.stopped && !e.asleep {
		e.handovers = 0
		e.setTimer(e.takeover())
	}
}

func (e *Engine) runBackground() {
	e.Lock()
	defer e.Unlock()
	for !e.stopped {
		switch {
		case e.callbacks.Len() > 0:
			polled := e.polled // a callback's polls are not the program's
			e.runCallbacks()
			e.polled = polled
		case e.deferred.Len() > 0 && !e.working:
			e.working = true
			e.workers.Go(e.work)
		case e.polled || e.poller != nil || e.sharing > 0 || e.deferred.Len() > 0:
			e.standBy()
		default:
			e.pollOrSleep()
		}
	}
}

// work does deferred work for the background goroutine, which has to stay free for other events.
// One piece of a transfer leads to the next, so it polls for more before it ends.
func (e *Engine) work() {
	e.Lock()
	defer e.Unlock()
	e.working = false
	for e.Pending() {
		e.runPending()
		if e.poller == nil {
			e.Poll()
		}
	}
	e.WakeBackground()
}

// pollOrSleep is one round of POLLING, which may lead to ASLEEP.
func (e *Engine) pollOrSleep() {
	limit := time.Duration(0)
	if !e.Poll() && !e.Pending() {
		limit = e.arm()
	}
	e.polled = false
	if limit == 0 {
		if e.runnable || e.contended() || e.cores.sharesP() {
			e.stepAside(nil, Goroutine)
		}
		return
	}
	e.setAsleep(true)
	e.setTimer(limit)
	e.Unlock()
	e.sleeper.sleep()
	e.Lock()
	if e.asleep {
		e.setAsleep(false)
	}
}

// arm returns for how long the sources may be left to their descriptors.
func (e *Engine) arm() time.Duration {
	limit := netmod.Forever
	for i := 0; i < len(e.sources) && limit > 0; i++ {
		limit = min(limit, e.sources[i].Arm())
	}
	return limit
}

// standBy is the state STANDBY. It returns when the program may have stopped polling.
func (e *Engine) standBy() {
	holdP := e.holdsP()
	e.polled = false
	e.handovers /= 2 // not to zero, or one sleep that is cut short would give up the P
	if !holdP {
		e.setTimer(e.takeover())
	}
	e.Unlock()
	defer e.Lock()
	if holdP {
		e.holdingP.Sleep(tune.Takeover)
		runtime.Gosched()
	} else {
		e.sleeper.sleep()
	}
}

func (e *Engine) countHandover() {
	e.handovers++
	if e.handovers == tune.QuickHandovers+1 && e.holdsP() {
		e.interrupt()
	}
}

// holdsP reports whether the background goroutine should keep its P in STANDBY. Where goroutines take
// quick turns as the poller, Go wakes a thread for the idle P at nearly every turn, and on a single
// core that doubles the cost. Occupying that P, which exists for this goroutine's sake, keeps the
// turns on one thread.
func (e *Engine) holdsP() bool {
	return e.spareP && e.handovers > tune.QuickHandovers && !e.cores.sharesP()
}
