package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// awaitDeath returns when this rank knows that another has died.
func awaitDeath(t testing.TB, c *mpi.Comm, rank int) {
	t.Helper()
	wantError(t, second(mpi.Recv[int](t.Context(), c, nil, rank, 0)), mpi.ErrProcFailed)
}

func TestWinLockSurvivesADeathOfARankThatDoesNotHoldIt(t *testing.T) {
	const target, holder, waiter, victim = 0, 1, 2, 3
	const while = 150 * time.Millisecond // for a waiter to fall asleep, and for the target to look after it
	for _, flavor := range []string{"allocated", "user"} {
		for _, victimWaits := range []bool{false, true} {
			t.Run(fmt.Sprint(flavor, victimWaits), func(t *testing.T) {
				mpitest.Exec(t, 4, func(t testing.TB, c *mpi.Comm) {
					ctx := t.Context()
					w, _ := makeWin[int](t, c, flavor, 1)
					if c.Rank() == holder {
						noError(t, w.Lock(ctx, target, false))
					}
					noError(t, second(c.Agree(ctx, true)))
					switch c.Rank() {
					case victim:
						time.AfterFunc(while, func() { mpitest.Crash(t) })
						if victimWaits {
							t.Errorf("the lock ends with %v", w.Lock(ctx, target, true))
						}
						<-ctx.Done()
					case holder:
						awaitDeath(t, c, victim)
						time.Sleep(while)
						noError(t, errors.Join(second(mpi.Recv[int](ctx, c, nil, target, 0)), w.Accumulate(ctx, []int{7}, target, 0, mpi.Sum), w.Unlock(ctx, target)))
					case target:
						awaitDeath(t, c, victim)
						noError(t, mpi.Send[int](ctx, c, nil, holder, 0))
					case waiter:
						awaitDeath(t, c, victim)
						for _, exclusive := range []bool{true, false, true} {
							got := []int{0}
							noError(t, w.WithLock(ctx, target, exclusive, func() error { return w.Get(ctx, got, target, 0) }))
							wantElements(t, "after the holder", got, []int{7})
						}
					}
					noError(t, second(c.Agree(ctx, true)))
					wantError(t, w.Free(ctx), mpi.ErrProcFailed)
				})
			})
		}
	}
}

func TestWinEpochsDoNotReportADeadRankThatTheyLeaveOut(t *testing.T) {
	mpitest.Exec(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, peer := t.Context(), 1-c.Rank()
		w, local := makeWin[int](t, c, "user", 1)
		put := func(value, rank int) error { return w.Put(ctx, []int{value}, rank, 0) }
		noError(t, second(c.Agree(ctx, true)))
		if c.Rank() == 2 {
			mpitest.Crash(t)
		}
		awaitDeath(t, c, 2)
		wantError(t, w.Lock(ctx, 2, false), mpi.ErrProcFailed)
		noError(t, w.WithLock(ctx, peer, true, func() error { return errors.Join(put(1, peer), w.FlushAll(ctx)) }))
		noError(t, second(c.Agree(ctx, true)))
		noError(t, errors.Join(w.Post(peer), w.Start(ctx, peer), put(2, peer), w.Complete(ctx), w.Wait(ctx)))
		wantElements(t, "put", local, []int{2})
		noError(t, second(c.Agree(ctx, true)))
		wantError(t, w.Free(ctx), mpi.ErrProcFailed)
	})
}

func TestWinFenceThatFailsEndsItsEpoch(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		w, local := makeWin[int](t, c, "allocated", 1)
		noError(t, errors.Join(w.Fence(ctx), c.Barrier(ctx)))
		if c.Rank() == 0 {
			wantError(t, w.Fence(expired(t)), context.DeadlineExceeded)
			for _, err := range []error{w.Put(ctx, []int{1}, 1, 0), w.Lock(ctx, 1, true), w.LockAll(ctx), w.Start(ctx)} {
				wantError(t, err, mpi.ErrRevoked)
			}
		}
		noError(t, c.Barrier(ctx))
		wantElements(t, "untouched", local, []int{0})
		wantError(t, w.Free(ctx), mpi.ErrRevoked)
	})
}
