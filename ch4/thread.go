package ch4

import (
	"context"
	"time"

	"github.com/methane/methane/internal/spin"
)

// Thread is the context of a call from C, and never ends.
//
// Such a call's goroutine is tied to the caller's thread, so to park it, or even to let
// another run, takes several switches between threads. It waits by yielding the core
// instead, which takes one, and counts on the front end to provide it with a P of its own.
var Thread context.Context = &threadContext{context.Background()}

type threadContext struct{ context.Context }

func isThread(ctx context.Context) bool {
	_, is := ctx.(*threadContext)
	return is
}

// takeTurns is spin for a thread that is not alone at the device. Each such thread polls
// for all the others for a moment, until w is ready or the wait has grown long.
func (d *Device) takeTurns(w *waiter) {
	const idleTurns, turn = 128, 1500 * time.Nanosecond
	if d.turning++; !d.threads.Load() {
		d.threads.Store(true)
	}
	for idle := 0; idle < idleTurns && !w.ready; idle++ {
		before, end := d.poller, spin.Clock()+turn
		d.poller, d.woke = w, false
		for !d.held || !d.expectsMore() || idle > d.turning { // or the others' packets can still join
			if d.poll() && d.turning == 1 {
				idle = 0
			}
			if w.region != nil && !w.ready && w.op.reached() {
				w.op.complete(nil)
			}
			if w.ready || d.woke || d.knocking.Load() > 0 || d.crowded.Load() || spin.Clock() > end {
				break
			}
		}
		if d.poller = before; !w.ready {
			w.away = true
			d.unlock()
			spin.YieldCore()
			d.lock()
			if w.away = false; w.ready {
				d.waking--
			}
		}
	}
	if d.turning--; d.turning == 0 {
		d.sendHeld()
	}
}

func (l *deviceLock) takeWithoutSleeping() bool {
	const pauses, yields = 16, 128
	for tries := range pauses + yields {
		if l.take() {
			return true
		}
		if tries < pauses {
			spin.Pause()
		} else {
			spin.YieldCore()
		}
	}
	return false
}
