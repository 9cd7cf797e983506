package rma

import (
	"cmp"
	"context"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// Passive target synchronization: locks and flushes. The epochs here are the origin's own
// bookkeeping. The lock that excludes other origins is in shared memory if all ranks are on one host,
// and otherwise belongs to the target's remote backend.
//
// In shared memory an access is complete when its call returns, so a flush is a memory fence.
// A remote backend is first told to flush or unlock, and then waited for.

// Lock opens one target, once no other rank holds a lock on it that conflicts. With noCheck
// the program vouches for that, and no lock is taken (MPI_MODE_NOCHECK).
func (w *Window) Lock(ctx context.Context, rank int, exclusive, noCheck bool) error {
	if uint(rank) >= uint(len(w.targets)) {
		return w.whyClosed(rank)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := w.epochs.claim(oneLock, startClaimed|lockAllClaimed); err != nil {
		return err
	}
	t := &w.targets[rank]
	if !t.epoch.CompareAndSwap(closed, claimed) {
		w.epochs.dropLock()
		return fault.Epoch.Errorf("this process has locked rank %d already", rank)
	}
	if noCheck {
		t.epoch.Store(lockedNoCheck)
		return nil
	}
	if err := w.acquire(ctx, t, exclusive); err != nil {
		t.epoch.Store(closed)
		w.epochs.dropLock()
		return err
	}
	t.epoch.Store(locked)
	return nil
}

func (w *Window) acquire(ctx context.Context, t *target, exclusive bool) (err error) {
	if t.lock == nil {
		err = t.remote.Lock(ctx, exclusive)
	} else if t.remote != nil {
		err = w.epochs.interrupted(ctx, t.remote.Reachable())
	}
	if t.lock != nil && err == nil {
		err = t.lock.Lock(ctx, exclusive)
	}
	if err != nil { // or an earlier fence would admit the accesses that were meant to be locked
		w.epochs.clear(fenced)
	}
	return err
}

// startUnlock comes before the wait for a target's accesses. A lock that goes by messages is released
// behind them, in the same round trip.
func (t *target) startUnlock() {
	if t.lock == nil {
		t.remote.Unlock()
	}
}

// endUnlock comes after that wait, and releases a lock in shared memory. If the window has failed, a
// message may be half done. The lock then stays, and its waiters end with the revocation.
func (w *Window) endUnlock(t *target) {
	if t.mapped != nil || t.lock != nil && !w.epochs.has(failed) {
		t.lock.Unlock()
	}
}

// Unlock completes the accesses to a target, and undoes Lock, even if it fails.
func (w *Window) Unlock(ctx context.Context, rank int) (err error) {
	if uint(rank) >= uint(len(w.targets)) || w.epochs.has(freed) {
		return w.whyClosed(rank)
	}
	t := &w.targets[rank]
	epoch, next := t.epoch.Load(), claimed
	if t.mapped != nil { // there is nothing to wait for, which saves an atomic store
		next = closed
	}
	if epoch != locked && epoch != lockedNoCheck || !t.epoch.CompareAndSwap(epoch, next) {
		return fault.Epoch.Errorf("rank %d is not locked", rank)
	}
	if epoch == locked {
		t.startUnlock()
	}
	if t.remote != nil {
		err = w.flushRemote(ctx, rank, true)
	}
	if epoch == locked {
		w.endUnlock(t)
	}
	if t.remote != nil {
		t.epoch.Store(closed)
	}
	w.epochs.dropLock()
	mem.FenceAfterAtomic()
	return err
}

// LockAll takes a shared lock on every target. It is not collective.
func (w *Window) LockAll(ctx context.Context, noCheck bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := w.epochs.claim(lockAllClaimed, anyAccess); err != nil {
		return err
	}
	if !noCheck {
		// Each lock is granted in the order of asking, so only waiting in rank order rules out a deadlock.
		for w.tryLockAll(ctx); w.allHeld < len(w.targets); w.allHeld++ {
			if err := w.acquire(ctx, &w.targets[w.allHeld], false); err != nil {
				return cmp.Or(err, w.endLockAll(ctx))
			}
		}
	}
	w.epochs.set(lockAllOpen)
	return nil
}

// tryLockAll asks all remote targets at once for a shared lock that needs no wait, which spares a
// round trip for each. It keeps the locks of the lowest ranks, up to the first that it has not got.
func (w *Window) tryLockAll(ctx context.Context) {
	if w.targets[0].lock != nil {
		return
	}
	for _, t := range w.remote {
		t.remote.TryLock()
	}
	for _, t := range w.remote {
		switch {
		case !t.remote.Granted(ctx):
		case t == &w.targets[w.allHeld]:
			w.allHeld++
		default:
			t.remote.Unlock()
		}
	}
}

// UnlockAll completes all accesses, and undoes LockAll, even if it fails.
func (w *Window) UnlockAll(ctx context.Context) error {
	before := w.epochs.state.And(^uint64(lockAllOpen))
	if before&lockAllOpen == 0 {
		return w.epochs.misuse("not all ranks are locked")
	}
	return w.endLockAll(ctx)
}

func (w *Window) endLockAll(ctx context.Context) error {
	for rank := range w.allHeld {
		w.targets[rank].startUnlock()
	}
	mem.Fence()
	err := w.complete(ctx, true, everyTarget)
	for rank := range w.allHeld {
		w.endUnlock(&w.targets[rank])
	}
	w.allHeld = 0
	w.epochs.clear(lockAllClaimed)
	return err
}

// Flush completes the accesses to a locked target: at the target too if atTarget is set
// (MPI_Win_flush), or else at the origin only (MPI_Win_flush_local).
func (w *Window) Flush(ctx context.Context, rank int, atTarget bool) error {
	exists := uint(rank) < uint(len(w.targets))
	switch {
	case w.epochs.has(lockAllOpen) && len(w.remote) == 0 && !w.copied.Load() && exists:
		// A loop on a shared counter needs nothing, and should find that out first.
	case !exists || !w.epochs.opens(&w.targets[rank]):
		return w.whyClosed(rank)
	case !w.epochs.has(lockAllOpen | anyLock):
		return w.epochs.misuse("a flush needs a lock")
	case w.targets[rank].mapped == nil:
		return w.flushRemote(ctx, rank, atTarget)
	case w.copied.Load():
		mem.Fence()
	}
	return nil
}

func (w *Window) flushRemote(ctx context.Context, rank int, atTarget bool) error {
	if rank == w.comm.Rank() { // a rank that polls its own part must serve the others meanwhile
		w.comm.Device().Progress()
	}
	remote := w.targets[rank].remote
	if atTarget {
		remote.Flush()
	}
	return remote.Wait(ctx)
}

// FlushAll is Flush for every target that is locked. The others may have failed long ago, which is
// no concern of this call.
func (w *Window) FlushAll(ctx context.Context, atTarget bool) error {
	if !w.epochs.has(lockAllOpen | anyLock) {
		return w.epochs.misuse("a flush needs a lock")
	}
	mem.Fence()
	return w.complete(ctx, atTarget, w.epochs.opens)
}

func everyTarget(*target) bool { return true }

// complete flushes the chosen targets, with all round trips at once.
func (w *Window) complete(ctx context.Context, atTarget bool, chosen func(*target) bool) (err error) {
	for _, t := range w.remote {
		if atTarget && chosen(t) {
			t.remote.Flush()
		}
	}
	for _, t := range w.remote {
		if !chosen(t) {
			continue
		}
		failure := t.remote.Wait(ctx)
		if err == nil {
			err = failure
		}
	}
	return err
}

// Sync orders this process's loads and stores with the accesses of others (MPI_Win_sync).
// Programs call it while they poll, so it serves the ranks that they wait for, or lets them run.
func (w *Window) Sync() {
	mem.Fence()
	mem.Edge()
	device := w.comm.Device()
	if w.am != nil {
		device.Progress()
	}
	device.Yield()
}
