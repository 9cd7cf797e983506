package rma

import (
	"cmp"
	"context"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// Passive target synchronization: locks and flushes. The epochs here are the origin's own
// bookkeeping. The lock that excludes other origins belongs to the target's backend.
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

func (w *Window) acquire(ctx context.Context, t *target, exclusive bool) error {
	err := t.backend.Lock(ctx, exclusive)
	if err != nil { // or an earlier fence would admit the accesses that were meant to be locked
		w.epochs.clear(fenced)
	}
	return err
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
		t.backend.Unlock()
	}
	if t.remote != nil {
		err = w.flushRemote(ctx, rank, true)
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
	if noCheck {
		w.epochs.set(lockAllOpen | lockAllNoCheck)
		return nil
	}
	// Each lock is granted in the order of asking, so only waiting in rank order rules out a deadlock.
	for rank := w.tryLockAll(ctx); rank < len(w.targets); rank++ {
		if err := w.acquire(ctx, &w.targets[rank], false); err != nil {
			return cmp.Or(err, w.unlockFirst(ctx, rank))
		}
	}
	w.epochs.set(lockAllOpen)
	return nil
}

// tryLockAll asks all remote targets at once for a shared lock that needs no wait, which spares a
// round trip for each. It keeps the locks of the lowest ranks, up to the first that it has not got,
// and returns their number.
func (w *Window) tryLockAll(ctx context.Context) (held int) {
	granted := make([]func(context.Context) bool, len(w.remote))
	for i, t := range w.remote {
		granted[i] = t.remote.TryLock()
	}
	for i, t := range w.remote {
		switch {
		case !granted[i](ctx):
		case t == &w.targets[held]:
			held++
		default:
			t.remote.Unlock()
		}
	}
	return held
}

// UnlockAll completes all accesses, and undoes LockAll, even if it fails.
func (w *Window) UnlockAll(ctx context.Context) error {
	before := w.epochs.state.And(^uint64(lockAllOpen))
	switch {
	case before&lockAllOpen == 0:
		return w.epochs.misuse("not all ranks are locked")
	case before&lockAllNoCheck != 0:
		return w.unlockFirst(ctx, 0)
	}
	return w.unlockFirst(ctx, len(w.targets))
}

// unlockFirst ends the epoch of LockAll, which holds the locks of so many of the lowest ranks.
func (w *Window) unlockFirst(ctx context.Context, held int) error {
	for rank := range held {
		w.targets[rank].backend.Unlock()
	}
	mem.Fence()
	defer w.epochs.clear(lockAllClaimed | lockAllNoCheck)
	return complete(ctx, w.remote, true, everyTarget)
}

// Flush completes the accesses to a locked target: at the target too if atTarget is set
// (MPI_Win_flush), or else at the origin only (MPI_Win_flush_local).
func (w *Window) Flush(ctx context.Context, rank int, atTarget bool) error {
	switch {
	case w.epochs.has(lockAllOpen) && len(w.remote) == 0 && !w.copied.Load() && uint(rank) < uint(len(w.targets)):
		// A loop on a shared counter needs nothing, and should find that out first.
	case uint(rank) >= uint(len(w.targets)) || !w.epochs.opens(&w.targets[rank]):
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
	return complete(ctx, w.remote, atTarget, w.epochs.opens)
}

func everyTarget(*target) bool { return true }

// complete flushes the chosen ones among some remote targets, with all round trips at once.
func complete(ctx context.Context, targets []*target, atTarget bool, chosen func(*target) bool) (err error) {
	for _, t := range targets {
		if atTarget && chosen(t) {
			t.remote.Flush()
		}
	}
	for _, t := range targets {
		if chosen(t) {
			err = cmp.Or(err, t.remote.Wait(ctx))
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
