package rma

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/spin"
)

// epochs is which access epochs this process is in. They belong to the process, not to a
// goroutine. One that has to wait is claimed first, and opened when the wait is over.
type epochs struct{ atomic.Uint64 }

const (
	freed      = 1 << iota
	outOfStep  // see Window.fail
	fenced     // opens all parts, while no other epoch is claimed
	started    // claimed by Start
	allClaimed // by LockAll
	allOpen
	allUnchecked
	oneLock // and above: the number of parts that Lock has claimed

	anyLock   = ^uint64(oneLock - 1)
	anyAccess = started | allClaimed | anyLock
)

func (e *epochs) has(bits uint64) bool { return e.Load()&bits != 0 }

// claim adds to the epochs, unless they have one of the bits that conflict.
func (w *Window) claim(add, conflicts uint64) error {
	conflicts |= freed | outOfStep
	for {
		now := w.epochs.Load()
		if now&conflicts != 0 {
			return w.conflict(now & conflicts)
		}
		if w.epochs.CompareAndSwap(now, now+add) {
			return nil
		}
	}
}

func (w *Window) conflict(bits uint64) error {
	switch {
	case bits&freed != 0:
		return errFreed
	case bits&outOfStep != 0:
		return w.comm.Revoked()
	case bits&allClaimed != 0:
		return fault.Epoch.Errorf("all ranks are locked")
	case bits&started != 0:
		return fault.Epoch.Errorf("a start has not been completed")
	}
	return fault.Epoch.Errorf("a lock is still held")
}

// A grant is how one part is open. Those from shared to unchecked are the kinds of lock.
type grant = uint32

const (
	closed  grant = iota
	claimed       // by a Lock or an Unlock that is running
	shared
	exclusive
	unchecked // the program vouches that nobody conflicts
	posted    // to a Start
)

func lockOf(isExclusive, noCheck bool) grant {
	switch {
	case noCheck:
		return unchecked
	case isExclusive:
		return exclusive
	}
	return shared
}

func (w *Window) mayAccess(t *target) bool {
	now := w.epochs.Load()
	return now&allOpen != 0 || now == fenced || t.grant.Load() > claimed
}

// whyClosed explains why a rank may not be accessed. For ch4.ProcNull, that is no error.
func (w *Window) whyClosed(rank int) error {
	if _, err := w.target(rank); err != nil {
		return unlessNull(rank, err)
	}
	return w.misuse("no fence, lock or start has opened rank %d to access", rank)
}

func unlessNull(rank int, err error) error {
	if rank == ch4.ProcNull && err != errFreed { //nolint:errorlint // target does not wrap it
		return nil
	}
	return err
}

// misuse returns an error of the class fault.Epoch, unless the window has been freed or has failed.
func (w *Window) misuse(format string, args ...any) error {
	if ended := w.epochs.Load() & (freed | outOfStep); ended != 0 {
		return w.conflict(ended)
	}
	return fault.Epoch.Errorf(format, args...)
}

// checkQuiet returns an error if any epoch but a fence's is open.
func (w *Window) checkQuiet() error {
	if open := w.epochs.Load() & (anyAccess | freed); open != 0 {
		return w.conflict(open)
	}
	if w.groups.exposed.Load() {
		return errExposed
	}
	return nil
}

// Fence completes every rank's accesses, and is collective. It opens all parts until the
// next fence, unless it is the last (MPI_MODE_NOSUCCEED).
func (w *Window) Fence(ctx context.Context, last bool) error {
	if err := w.checkQuiet(); err != nil {
		return err
	}
	err := w.meet(ctx)
	if last {
		w.epochs.And(^uint64(fenced))
	} else if !w.epochs.has(fenced) {
		w.epochs.Or(fenced)
	}
	return err
}

var barrier = coll.Args{Kind: coll.Barrier}

func (w *Window) meet(ctx context.Context) error {
	flushed := w.flushEach(ctx, true, everyPart)
	if flushed != nil && !errors.Is(flushed, fault.Range) {
		return w.fail("fence", flushed)
	}
	if err := w.comm.Do(ctx, &barrier); err != nil {
		return w.fail("fence", err)
	}
	return flushed
}

// Lock opens one part, once no other rank holds a lock on it that conflicts. With noCheck
// the program vouches for that, and nothing is taken (MPI_MODE_NOCHECK).
func (w *Window) Lock(ctx context.Context, rank int, isExclusive, noCheck bool) error {
	t, err := w.target(rank)
	if err != nil {
		return unlessNull(rank, err)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := w.claim(oneLock, started|allClaimed); err != nil {
		return err
	}
	lock := lockOf(isExclusive, noCheck)
	if !t.grant.CompareAndSwap(closed, claimed) {
		err = fault.Epoch.Errorf("this process has locked rank %d already", rank)
	} else if err = w.take(ctx, rank, lock); err != nil {
		t.grant.Store(closed)
	}
	if err != nil {
		w.epochs.Add(anyLock) // which is -oneLock
		return err
	}
	t.grant.Store(lock)
	return nil
}

func (w *Window) take(ctx context.Context, rank int, lock grant) error {
	switch {
	case lock == unchecked:
		return nil
	case w.direct:
		return w.acquire(ctx, rank, lock)
	}
	err := w.linkTo(rank).lock(ctx, lock)
	if err != nil { // or an earlier fence would admit the accesses that were meant to be locked
		w.epochs.And(^uint64(fenced))
	}
	return err
}

// give starts to complete the accesses to a part and to release its lock. A flush ends that.
func (w *Window) give(rank int, lock grant) {
	switch {
	case lock == unchecked:
	case w.direct:
		w.relinquish(&w.targets[rank], lock)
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
	lock, next := t.grant.Load(), claimed
	if w.direct { // and so there is nothing to wait for
		next = closed
	}
	if lock < shared || lock > unchecked || !t.grant.CompareAndSwap(lock, next) {
		return fault.Epoch.Errorf("rank %d is not locked", rank)
	}
	if w.give(rank, lock); !w.direct {
		err = w.flush(ctx, t, true)
		t.grant.Store(closed)
	}
	w.epochs.Add(anyLock)
	mem.FenceAfterAtomic()
	return err
}

// LockAll takes a shared lock on every part. It is not collective.
func (w *Window) LockAll(ctx context.Context, noCheck bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	lock, bits := lockOf(false, noCheck), uint64(allClaimed)
	if noCheck {
		bits |= allUnchecked
	}
	if err := w.claim(bits, anyAccess); err != nil {
		return err
	}
	held := 0
	if !w.direct && !noCheck {
		held = w.tryAll(ctx)
	}
	// Locks are granted in turn, so only waiting for them in one order rules out a deadlock.
	for rank := held; rank < len(w.targets); rank++ {
		if err := w.take(ctx, rank, lock); err != nil {
			return cmp.Or(err, w.giveAll(ctx, rank, lock))
		}
	}
	w.epochs.Or(allOpen)
	return nil
}

// tryAll asks all ranks at once for a shared lock that needs no wait. It keeps those up to the
// first that it does not get, and returns their number. Asking that rank again tells why.
func (w *Window) tryAll(ctx context.Context) (held int) {
	asked := make([]*transfer, len(w.targets))
	for rank := range asked {
		asked[rank] = w.linkTo(rank).request(verbTryShared)
	}
	for rank, t := range asked {
		switch err := w.linkTo(rank).finish(ctx, t); {
		case err != nil:
		case held == rank:
			held++
		default:
			w.give(rank, shared)
		}
	}
	return held
}

// UnlockAll completes all accesses, and undoes LockAll, even if it fails.
func (w *Window) UnlockAll(ctx context.Context) error {
	before := w.epochs.And(^uint64(allOpen))
	if before&allOpen == 0 {
		return w.misuse("not all ranks are locked")
	}
	return w.giveAll(ctx, len(w.targets), lockOf(false, before&allUnchecked != 0))
}

func (w *Window) giveAll(ctx context.Context, ranks int, lock grant) error {
	for rank := range ranks {
		w.give(rank, lock)
	}
	err := w.flushEach(ctx, true, everyPart)
	w.epochs.And(^uint64(allClaimed | allUnchecked))
	return err
}

// Flush completes the accesses to a locked part: at the target too if remote is set
// (MPI_Win_flush), or else at the origin only (MPI_Win_flush_local).
func (w *Window) Flush(ctx context.Context, rank int, remote bool) error {
	switch {
	case w.direct && w.epochs.has(allOpen) && !w.copies.Load() && uint(rank) < uint(len(w.targets)):
		return nil
	case uint(rank) >= uint(len(w.targets)) || !w.mayAccess(&w.targets[rank]):
		return w.whyClosed(rank)
	case !w.epochs.has(allOpen | anyLock):
		return w.misuse("a flush needs a lock")
	case w.direct:
		mem.Fence()
		return nil
	}
	return w.flush(ctx, &w.targets[rank], remote)
}

// FlushAll is Flush for every part that is locked.
func (w *Window) FlushAll(ctx context.Context, remote bool) error {
	if !w.epochs.has(allOpen | anyLock) {
		return w.misuse("a flush needs a lock")
	}
	return w.flushEach(ctx, remote, w.isOpen)
}

// flush is for a window that is not direct.
func (w *Window) flush(ctx context.Context, t *target, remote bool) error {
	if t == &w.targets[w.me] { // a rank that polls its own part serves the others meanwhile
		w.comm.Device().Progress()
	}
	l := t.link.Load()
	if l == nil {
		return nil
	}
	if remote {
		l.settle(verbFlush)
	}
	return l.drain(ctx)
}

func everyPart(int) bool { return true }

func (w *Window) isOpen(rank int) bool { return w.mayAccess(&w.targets[rank]) }

// flushEach flushes the chosen parts. The others may have failed long ago, which is no concern of this call.
func (w *Window) flushEach(ctx context.Context, remote bool, chosen func(rank int) bool) (err error) {
	mem.Fence()
	if w.direct {
		return nil
	}
	for rank := range w.targets {
		if l := w.targets[rank].link.Load(); l != nil && remote && chosen(rank) {
			l.settle(verbFlush)
		}
	}
	for rank := range w.targets {
		if l := w.targets[rank].link.Load(); l != nil && chosen(rank) {
			err = cmp.Or(err, l.drain(ctx))
		}
	}
	return err
}

// Sync orders this process's loads and stores with the accesses of others (MPI_Win_sync).
// Programs call it while they poll, so it serves whoever they wait for, or lets them run.
func (w *Window) Sync() {
	mem.Fence()
	mem.Edge()
	device := w.comm.Device()
	if !w.direct {
		device.Progress()
	}
	if device.Crowded() {
		runtime.Gosched()
		spin.YieldCore()
	}
}
