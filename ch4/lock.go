package ch4

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
)

// A deviceLock is a mutex for a holder that is almost always alone, and that may keep it
// while it spins. Unlike a sync.Mutex it can tell its holder that somebody is waiting, and
// it is released by a plain store, which does not wait for earlier ones to reach the peer.
type deviceLock struct {
	locked   uint32
	knocking atomic.Int32
	line     sync.Mutex  // all but the first of those knocking sleep here
	threads  atomic.Bool // callers from C use it, for whom sleeping is dear; see [Thread]
}

func (l *deviceLock) lock() {
	if l.knocking.Load() != 0 || !atomic.CompareAndSwapUint32(&l.locked, 0, 1) {
		l.knock()
	}
}

func (l *deviceLock) unlock() { mem.StoreRelease(&l.locked, 0) }

func (l *deviceLock) take() bool {
	return atomic.LoadUint32(&l.locked) == 0 && atomic.CompareAndSwapUint32(&l.locked, 0, 1)
}

func (l *deviceLock) knock() {
	l.knocking.Add(1)
	defer l.knocking.Add(-1)
	if l.threads.Load() && l.takeWithoutSleeping() {
		return
	}
	l.line.Lock()
	for tries := 0; !l.take(); tries++ {
		switch {
		case tries < 32:
			spin.Pause()
		case tries < 64: // the holder may be waiting for our P, or for our core
			runtime.Gosched()
			spin.YieldCore()
		default: // it is in a long copy
			time.Sleep(10 * time.Microsecond)
		}
	}
	l.line.Unlock()
}
