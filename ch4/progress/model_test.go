package progress

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/methane/methane/internal/tune"
)

// The model runs rounds of concurrent waits. Each wait is ended exactly once, in one of the ways
// below, and nothing else happens afterwards. So a lost wake-up leaves its round unfinished.

type ending int

const (
	byPacket   ending = iota // a poll wakes the waiter
	byWord                   // another process stores a word, and sends a packet if it sees a sleeper
	byCallback               // a poll leaves a callback, which wakes the waiter
	byCopy                   // a poll defers work, and the poll after that work wakes the waiter
	byState                  // another goroutine changes what Until looks at
	byTask                   // another goroutine wakes the waiter
	// These two rely on the background goroutine's timer.
	bySelf   // another goroutine queues work for a poll, and leaves
	byCancel // the context ends, in a race with a packet
	endings
)

type wait struct {
	ending         ending
	mode           Mode
	passive, local bool
	before, after  time.Duration // until it starts, and until it is ended

	word, sleepers atomic.Int32
	// Under the lock:
	waiter *Waiter
	ended  bool
}

func (w *wait) Holds() bool { return w.word.Load() != 0 }

func (w *wait) Sleeping(sleeping bool) {
	if sleeping {
		w.sleepers.Add(1)
	} else {
		w.sleepers.Add(-1)
	}
}

type model struct {
	*Engine
	t      *testing.T
	source *fake
}

func (m *model) run(ctx context.Context, w *wait) {
	m.Lock()
	defer m.Unlock()
	var err error
	if w.ending == byState {
		err = m.Until(ctx, func() bool { return w.ended })
	} else if !w.ended {
		w.waiter = m.NewWaiter()
		w.waiter.Local = w.local
		switch {
		case w.ending == byWord:
			w.waiter.Cond = w
		case w.ending == byTask:
			w.waiter.Kind = Delegated
		case w.passive:
			w.waiter.Kind = Passive
		}
		err = m.Wait(ctx, w.waiter, w.mode)
		m.FreeWaiter(w.waiter)
		w.waiter = nil
	}
	switch {
	case ctx.Err() != nil && w.ending != byCancel, err != nil && !errors.Is(err, context.Canceled):
		m.t.Errorf("a wait with ending %d in mode %d was never woken", w.ending, w.mode)
	case err == nil && !w.ended && !w.Holds():
		m.t.Errorf("a wait with ending %d returned too early", w.ending)
	}
	m.checkHandOver()
}

func (m *model) end(w *wait, cancel func()) {
	wake := func() {
		w.ended = true
		if w.waiter != nil {
			m.Wake(w.waiter)
		}
	}
	switch w.ending {
	case byPacket:
		m.source.deliver(wake)
	case byWord:
		w.word.Store(1)
		if w.sleepers.Load() > 0 {
			m.source.deliver(m.Broadcast)
		}
	case byCallback:
		m.source.deliver(func() { m.Callback(func() { locked(m.Engine, wake) }) })
	case byCopy:
		m.source.deliver(func() {
			m.Defer(func() {
				dawdle(w.before)
				locked(m.Engine, func() { m.source.local = append(m.source.local, wake) })
			})
		})
	case byState:
		locked(m.Engine, func() {
			w.ended = true
			m.Broadcast()
		})
	case byTask:
		locked(m.Engine, wake)
	case bySelf:
		locked(m.Engine, func() {
			m.source.local = append(m.source.local, wake)
			m.Sent(w.local)
		})
	case byCancel:
		if w.local {
			m.source.deliver(wake)
		}
		cancel()
	}
}

// checkHandOver catches a lost wake-up that the background goroutine would cover up, a timer later.
func (m *model) checkHandOver() {
	awake := slices.ContainsFunc(followers(m.Engine), func(w *Waiter) bool { return !w.parked })
	if len(followers(m.Engine)) > 0 && m.poller == nil && !awake {
		m.t.Error("followers are parked, and nobody is to be the poller")
	}
}

// dawdle spins, because a sleep cannot be as short as the windows that the model has to hit.
func dawdle(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
	}
}

// round runs some waits. Without the timer, it ends them only after all of them have parked.
func (m *model) round(ctx context.Context, random *rand.Rand, timer bool) {
	delay := func() time.Duration { return time.Duration(random.IntN(100)*random.IntN(3)) * time.Microsecond }
	kinds := bySelf
	if timer {
		kinds = endings
	}
	var group sync.WaitGroup
	waits := make([]*wait, 1+random.IntN(5))
	for i := range waits {
		w := &wait{
			ending: ending(random.IntN(int(kinds))), mode: Mode(random.IntN(2)),
			passive: random.IntN(4) == 0, local: random.IntN(2) == 0, before: delay(), after: delay(),
		}
		waits[i] = w
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		group.Go(func() {
			dawdle(w.before)
			m.run(ctx, w)
		})
		if timer {
			group.Go(func() {
				dawdle(w.after)
				locked(m.Engine, m.checkHandOver)
				m.end(w, cancel)
			})
		}
	}
	if !timer {
		observe(ctx, m.Engine, func() bool { return m.allParked(waits) })
		for _, w := range waits {
			dawdle(w.after)
			m.end(w, nil)
		}
	}
	group.Wait()
	locked(m.Engine, func() {
		if m.poller != nil || m.woken|m.sharing|len(followers(m.Engine))|len(m.conditional) != 0 {
			m.t.Errorf("after the last wait, the engine has %+v", m.waiters)
		}
	})
	// The next round may find the background goroutine in any state.
	if timer && random.IntN(4) == 0 && !observe(ctx, m.Engine, func() bool { return m.asleep }) {
		m.t.Error("the background goroutine does not go to sleep")
	}
}

func (m *model) allParked(waits []*wait) bool {
	parked := len(m.conditional) - len(followers(m.Engine))
	for _, w := range waits {
		if w.waiter != nil && w.waiter.parked && w.waiter.Cond == nil {
			parked++
		}
	}
	return parked == len(waits)
}

func TestNoWakeUpIsLost(t *testing.T) {
	rounds := 600
	if testing.Short() {
		rounds = 100
	}
	for seed := range uint64(8) {
		timer := seed%4 != 0
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			set(t, &tune.SpinTime, time.Duration(random.IntN(100))*time.Microsecond)
			set(t, &tune.QuickHandovers, 0)
			host := Host{Ranks: 1 + random.IntN(3), Rank: -1, Cores: 2}
			set(t, &tune.Takeover, 200*time.Microsecond)
			if !timer {
				host, tune.Takeover = roomy, time.Hour
			}
			m, ctx := &model{t: t}, deadline(t)
			m.Engine, m.source = start(t, host, Mode(random.IntN(2)), seed%2 == 1)
			for i := 0; i < rounds && !t.Failed(); i++ {
				m.round(ctx, random, timer)
			}
		})
		if t.Failed() {
			break
		}
	}
}
