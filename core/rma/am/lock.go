package am

import (
	"maps"
	"slices"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/tune"
)

// A lockQueue is the window lock of a target, that of MPI_Win_lock. It is granted in the order of
// the requests. The target's mutex guards it.
type lockQueue struct {
	holders     map[int]bool
	exclusive   bool // of the holders, if there are any
	waiters     []envelope
	hasWatchdog bool
}

// admits reports whether the present holders leave room for another.
func (q *lockQueue) admits(exclusive bool) bool {
	return len(q.holders) == 0 || !q.exclusive && !exclusive
}

// grantLock is the step that gives the lock to as many waiters as can have it.
func (t *Target) grantLock() {
	q := &t.lock
	if len(q.waiters) > 0 && q.admits(q.waiters[0].opcode == opLockExclusive) {
		t.envelope = q.waiters[0]
		q.waiters = slices.Delete(q.waiters, 0, 1)
		q.holders[t.origin] = true
		q.exclusive = t.opcode == opLockExclusive
		t.respond(agreement, (*Target).grantLock)
		return
	}
	if len(q.waiters) > 0 && !q.hasWatchdog {
		q.hasWatchdog = true
		time.AfterFunc(tune.RMALockWatchdog, t.watchdog)
	}
	t.listen()
}

// watchdog runs while origins wait for the lock, and revokes the window if a holder has died.
// Passing the lock on instead would show the next holder whatever was left half done.
func (t *Target) watchdog() {
	t.mu.Lock()
	wanted := len(t.lock.waiters) > 0 && t.next != nil
	holders := slices.Collect(maps.Keys(t.lock.holders))
	t.lock.hasWatchdog = wanted
	t.mu.Unlock()
	if !wanted {
		return
	}
	for _, holder := range holders {
		if _, _, err := t.comm.TryProbe(holder, ch4.TagUnsent); err != nil && t.isLockedBy(holder) {
			t.comm.RevokeAfter("lock", err)
			return
		}
	}
	time.AfterFunc(tune.RMALockWatchdog, t.watchdog)
}

// isLockedBy first serves the requests that have arrived, since a rank may have unlocked before it died.
func (t *Target) isLockedBy(rank int) bool {
	t.run()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lock.holders[rank]
}
