package rma

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/coll"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/spin"
)

// epochs is which accesses this process may make. An epoch belongs to the process, not to
// a goroutine. The mutex is never held across a wait, so an epoch is claimed first, and
// opened when the wait is over.
type epochs struct {
	everywhere atomic.Bool // all parts are open
	passive    atomic.Bool // some lock is claimed
	freed      atomic.Bool
	fence      atomic.Uint32 // changed only for the memory barrier

	mu       sync.Mutex
	fenced   bool
	locks    int      // on single parts
	all      lockMode // of LockAll
	allOpen  bool
	started  []int // the targets of an access epoch; not nil while there is one
	exposure *exposure
}

type lockMode uint8

const (
	unlocked lockMode = iota
	shared
	exclusive
	unchecked // the program vouches that nobody conflicts
)

func (w *Window) mayAccess(t *target) bool { return w.everywhere.Load() || t.open.Load() }

// change calls f under the mutex, and publishes what it has done.
func (w *Window) change(f func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.freed.Load() {
		return errFreed
	}
	err := f()
	passive := w.locks > 0 || w.all != unlocked
	set(&w.passive, passive)
	set(&w.everywhere, w.allOpen || w.fenced && !passive && w.started == nil)
	return err
}

func set(flag *atomic.Bool, value bool) {
	if flag.Load() != value {
		flag.Store(value)
	}
}

// shut closes every epoch for good, and reports whether it was the first to.
func (w *Window) shut() bool {
	return w.change(func() error {
		w.freed.Store(true)
		w.fenced, w.locks, w.all, w.allOpen = false, 0, unlocked, false
		for rank := range w.targets {
			w.targets[rank].open.Store(false)
		}
		if w.exposure != nil {
			for i := range w.exposure.requests {
				_, _ = w.exposure.requests[i].Finish(context.Background()) // the window is revoked
			}
		}
		return nil
	}) == nil
}

// whyClosed explains why a rank may not be accessed.
func (w *Window) whyClosed(rank int) error {
	if rank == ch4.ProcNull {
		_, err := w.target(w.me)
		return err
	}
	if _, err := w.target(rank); err != nil {
		return err
	}
	return fault.Epoch.Errorf("no fence, lock or start has opened rank %d to access", rank)
}

// accessConflict returns the access epoch that keeps another from opening, or nil.
func (w *Window) accessConflict() error {
	switch {
	case w.all != unlocked:
		return fault.Epoch.Errorf("all ranks are locked")
	case w.started != nil:
		return fault.Epoch.Errorf("a start has not been completed")
	}
	return nil
}

func (w *Window) anyAccessConflict() error {
	if w.locks > 0 {
		return fault.Epoch.Errorf("a lock is still held")
	}
	return w.accessConflict()
}

var errExposed = fault.Epoch.Errorf("a post has not been waited for")

func (w *Window) checkQuiet() error {
	return w.change(func() error {
		if w.exposure != nil {
			return errExposed
		}
		return w.anyAccessConflict()
	})
}

// Fence completes every rank's accesses, and is collective. It opens all parts until the
// next fence, unless it is the last (MPI_MODE_NOSUCCEED).
func (w *Window) Fence(ctx context.Context, last bool) error {
	if err := w.checkQuiet(); err != nil {
		return err
	}
	err := w.meet(ctx)
	return cmp.Or(err, w.change(func() error {
		w.fenced = !last
		return nil
	}))
}

var barrier = coll.Args{Kind: coll.Barrier}

func (w *Window) meet(ctx context.Context) error {
	flushed := w.flushAll(ctx, true)
	if ch4.IsGone(flushed) {
		w.comm.RevokeAfter("fence", flushed)
	}
	return cmp.Or(flushed, w.comm.Do(ctx, &barrier))
}

// Lock opens one part, once no other rank holds a lock on it that conflicts. With noCheck
// the program vouches for that, and nothing is taken (MPI_MODE_NOCHECK).
func (w *Window) Lock(ctx context.Context, rank int, isExclusive, noCheck bool) error {
	t, err := w.target(rank)
	if err != nil {
		return unlessNull(rank, err)
	}
	mode := modeOf(isExclusive, noCheck)
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := w.change(func() error {
		if t.held != unlocked {
			return fault.Epoch.Errorf("this process has locked rank %d already", rank)
		}
		if err := w.accessConflict(); err != nil {
			return err
		}
		t.held = mode
		w.locks++
		return nil
	}); err != nil {
		return err
	}
	if err := w.take(ctx, rank, mode); err != nil {
		w.forget(t)
		return err
	}
	t.open.Store(true)
	return nil
}

func unlessNull(rank int, err error) error {
	if rank == ch4.ProcNull {
		return nil
	}
	return err
}

func modeOf(isExclusive, noCheck bool) lockMode {
	switch {
	case noCheck:
		return unchecked
	case isExclusive:
		return exclusive
	}
	return shared
}

func (w *Window) forget(t *target) {
	_ = w.change(func() error { // a freed window has forgotten everything
		t.held = unlocked
		w.locks--
		return nil
	})
}

func (w *Window) take(ctx context.Context, rank int, mode lockMode) error {
	switch {
	case mode == unchecked:
		return nil
	case w.direct:
		return w.acquire(ctx, w.targets[rank].control, mode)
	}
	return w.linkTo(rank).lock(ctx, mode)
}

// give starts to complete the accesses to a part and to release its lock. A flush ends that.
func (w *Window) give(rank int, mode lockMode) {
	switch {
	case mode == unchecked:
	case w.direct:
		w.relinquish(w.targets[rank].control, mode)
	default:
		w.linkTo(rank).settle(verbUnlock)
	}
}

// Unlock completes the accesses to a part, and undoes Lock, even if it fails.
func (w *Window) Unlock(ctx context.Context, rank int) error {
	t, err := w.target(rank)
	if err != nil {
		return unlessNull(rank, err)
	}
	var mode lockMode
	if err := w.change(func() error {
		if mode = t.held; mode == unlocked || !t.open.Swap(false) {
			return fault.Epoch.Errorf("rank %d is not locked", rank)
		}
		return nil
	}); err != nil {
		return err
	}
	w.give(rank, mode)
	err = w.flush(ctx, t, true)
	w.forget(t)
	return err
}

// LockAll takes a shared lock on every part. It is not collective.
func (w *Window) LockAll(ctx context.Context, noCheck bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	mode := modeOf(false, noCheck)
	err := w.change(func() error {
		if err := w.anyAccessConflict(); err != nil {
			return err
		}
		w.all = mode
		return nil
	})
	if err != nil {
		return err
	}
	// Locks are granted in turn, so only taking them in one order rules out a deadlock.
	for rank := 0; rank < len(w.targets) && err == nil; rank++ {
		if err = w.take(ctx, rank, mode); err != nil {
			_ = w.giveAll(ctx, rank, mode) // the first error says why
		}
	}
	return cmp.Or(err, w.change(func() error {
		w.allOpen = err == nil
		return nil
	}))
}

// UnlockAll completes all accesses, and undoes LockAll, even if it fails.
func (w *Window) UnlockAll(ctx context.Context) error {
	var mode lockMode
	if err := w.change(func() error {
		if !w.allOpen {
			return fault.Epoch.Errorf("not all ranks are locked")
		}
		mode, w.allOpen = w.all, false
		return nil
	}); err != nil {
		return err
	}
	return w.giveAll(ctx, len(w.targets), mode)
}

func (w *Window) giveAll(ctx context.Context, ranks int, mode lockMode) error {
	for rank := range ranks {
		w.give(rank, mode)
	}
	return cmp.Or(w.flushAll(ctx, true), w.change(func() error {
		w.all = unlocked
		return nil
	}))
}

var errNotPassive = fault.Epoch.Errorf("a flush needs a lock")

// Flush completes the accesses to a locked part: at the target too if remote is set
// (MPI_Win_flush), or else at the origin only (MPI_Win_flush_local).
func (w *Window) Flush(ctx context.Context, rank int, remote bool) error {
	if uint(rank) >= uint(len(w.targets)) || !w.mayAccess(&w.targets[rank]) {
		return w.whyClosed(rank)
	}
	if !w.passive.Load() {
		return errNotPassive
	}
	return w.flush(ctx, &w.targets[rank], remote)
}

// FlushAll is Flush for every part that is locked.
func (w *Window) FlushAll(ctx context.Context, remote bool) error {
	if !w.passive.Load() {
		return cmp.Or(w.whyClosed(ch4.ProcNull), errNotPassive)
	}
	return w.flushAll(ctx, remote)
}

func (w *Window) flush(ctx context.Context, t *target, remote bool) error {
	l := t.link.Load()
	if l == nil {
		w.fence.Add(1)
		return nil
	}
	if remote {
		l.settle(verbFlush)
	}
	return l.drain(ctx)
}

func (w *Window) flushAll(ctx context.Context, remote bool) (err error) {
	if w.fence.Add(1); w.direct {
		return nil
	}
	for rank := range w.targets {
		if l := w.targets[rank].link.Load(); l != nil && remote {
			l.settle(verbFlush)
		}
	}
	for rank := range w.targets {
		if l := w.targets[rank].link.Load(); l != nil {
			err = cmp.Or(err, l.drain(ctx))
		}
	}
	return err
}

// Sync orders this process's loads and stores with the accesses of others (MPI_Win_sync).
// Programs call it while they poll, so it lets whoever they wait for run.
func (w *Window) Sync() {
	w.fence.Add(1)
	spin.Edge()
	runtime.Gosched()
	if w.comm.Device().Crowded() {
		spin.YieldCore()
	}
}
