package mpi

import (
	"cmp"
	"context"
	"errors"
)

// Fence completes all ranks' accesses, and opens every rank to more (MPI_Win_fence). It is
// collective. Between two fences, an element that is put must be touched by nobody else.
func (w *Win[T]) Fence(ctx context.Context) error {
	return w.call("fence", func() error {
		err := w.window.Fence(ctx, false)
		if errors.Is(err, ErrEpoch) { // this rank has not joined the others
			w.window.Comm().RevokeAfter("fence", err)
		}
		return err
	})
}

// WithLock calls f between [Win.Lock] and [Win.Unlock], and unlocks even if f fails or panics.
func (w *Win[T]) WithLock(ctx context.Context, rank int, exclusive bool, f func() error) (err error) {
	if f == nil {
		return w.call("lock", func() error { return ErrArg.Errorf("the function is nil") })
	}
	if err := w.Lock(ctx, rank, exclusive); err != nil {
		return err
	}
	defer func() {
		// If f has failed because ctx ended, that is no reason to revoke the window.
		unlocking := ctx
		if ctx.Err() != nil {
			unlocking = context.WithoutCancel(ctx)
		}
		err = cmp.Or(err, w.Unlock(unlocking, rank))
	}()
	return f()
}

// Lock opens one rank to access, once no other process holds a lock on it that conflicts
// (MPI_Win_lock). Locks are granted in the order of asking. A lock belongs to the process,
// so locking a rank again, from any goroutine, is [ErrEpoch].
//
// If a holder dies while others wait, they get [ErrProcFailed], and the window is revoked.
func (w *Win[T]) Lock(ctx context.Context, rank int, exclusive bool) error {
	return w.call("lock", func() error { return w.window.Lock(ctx, rank, exclusive, false) })
}

// Unlock completes the accesses to a rank, and undoes [Win.Lock] (MPI_Win_unlock).
func (w *Win[T]) Unlock(ctx context.Context, rank int) error {
	return w.call("unlock", func() error { return w.window.Unlock(ctx, rank) })
}

// LockAll takes a shared lock on every rank (MPI_Win_lock_all). It is not collective.
func (w *Win[T]) LockAll(ctx context.Context) error {
	return w.call("lock", func() error { return w.window.LockAll(ctx, false) })
}

// UnlockAll completes all accesses, and undoes [Win.LockAll] (MPI_Win_unlock_all).
func (w *Win[T]) UnlockAll(ctx context.Context) error {
	return w.call("unlock", func() error { return w.window.UnlockAll(ctx) })
}

// Flush completes the accesses to a locked rank, and keeps the lock (MPI_Win_flush).
func (w *Win[T]) Flush(ctx context.Context, rank int) error {
	if w == nil {
		return w.call("flush", nil)
	}
	if err := w.window.Flush(ctx, rank, true); err != nil {
		return w.comm.fail("flush", err)
	}
	return nil
}

// FlushAll is [Win.Flush] for every locked rank (MPI_Win_flush_all).
func (w *Win[T]) FlushAll(ctx context.Context) error {
	return w.call("flush", func() error { return w.window.FlushAll(ctx, true) })
}

// Sync orders this process's plain loads and stores of the window with other ranks'
// accesses, and lets others run (MPI_Win_sync). Call it in a loop that polls [Win.Local].
func (w *Win[T]) Sync() {
	if w != nil {
		w.window.Sync()
	}
}

// Post exposes this rank to the given ranks' [Win.Start], until [Win.Wait] (MPI_Win_post).
// It does not block. Unlike a fence, it involves those ranks only.
func (w *Win[T]) Post(origins ...int) error {
	return w.call("post", func() error { return w.window.Post(origins) })
}

// Start waits until the given ranks have posted to this one, and opens them to access
// (MPI_Win_start).
func (w *Win[T]) Start(ctx context.Context, targets ...int) error {
	return w.call("start", func() error { return w.window.Start(ctx, targets) })
}

// Complete completes the accesses since [Win.Start] (MPI_Win_complete).
func (w *Win[T]) Complete(ctx context.Context) error {
	return w.call("complete", func() error { return w.window.Complete(ctx) })
}

// Wait returns when the ranks named in [Win.Post] have completed (MPI_Win_wait). If ctx ends
// first, this rank stays exposed.
func (w *Win[T]) Wait(ctx context.Context) error {
	return w.call("wait", func() error { return w.window.Wait(ctx) })
}

// Test is [Win.Wait] without the waiting (MPI_Win_test).
func (w *Win[T]) Test() (done bool, err error) {
	err = w.call("test", func() (err error) {
		done, err = w.window.Test()
		return err
	})
	return done, err
}
