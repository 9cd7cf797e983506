package progress

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// A lock is a mutex for a holder that is almost always alone, and that keeps it while it spins.
// Unlike a sync.Mutex, it can tell its holder that somebody is waiting. It is also released by a
// plain store, which does not wait for earlier stores to reach the peer's cache.
type lock struct {
	locked     uint32 // the lowest bit says so, and the others are the mark of UnlockQuiet
	contenders int32  // not an atomic.Int32, whose method would keep callers from inlining Lock
	callers    Mode
	queue      sync.Mutex // all contenders but the first sleep here
	cores      cores
}

// Lock takes the engine's lock.
func (l *lock) Lock() {
	if atomic.LoadInt32(&l.contenders) != 0 || !atomic.CompareAndSwapUint32(&l.locked, 0, 1) {
		l.contend()
	}
}

// Unlock releases the engine's lock.
func (l *lock) Unlock() { mem.StoreRelease(&l.locked, 0) }

// UnlockQuiet releases the lock, and marks it with how many tests C may answer without a poll. C takes
// and releases the lock through LockWord, and counts the mark down. Whoever else takes it removes the mark.
func (l *lock) UnlockQuiet() { mem.StoreRelease(&l.locked, uint32(tune.QuietTests)<<1) }

// LockWord returns the lock's memory.
func (l *lock) LockWord() *uint32 { return &l.locked }

func (l *lock) tryLock() bool {
	word := atomic.LoadUint32(&l.locked)
	return word&1 == 0 && atomic.CompareAndSwapUint32(&l.locked, word, 1)
}

func (l *lock) contended() bool { return atomic.LoadInt32(&l.contenders) > 0 }

func (l *lock) contend() {
	if !l.contended() && l.tryLock() { // it was only marked
		return
	}
	atomic.AddInt32(&l.contenders, 1)
	defer atomic.AddInt32(&l.contenders, -1)
	if l.callers == Thread && l.spinFor(Thread) { // for whom sleeping in the queue is expensive
		return
	}
	l.queue.Lock()
	defer l.queue.Unlock()
	for !l.spinFor(Goroutine) {
		time.Sleep(tune.LockSleep) // Unlock wakes nobody
	}
}

// spinFor reports whether it has taken the lock before it is time to sleep.
func (l *lock) spinFor(mode Mode) bool {
	b := Backoff{cores: &l.cores, limit: tune.LockSpinTime, mode: mode, forLock: true}
	for !l.tryLock() {
		if !b.Wait() {
			return false
		}
	}
	return true
}
