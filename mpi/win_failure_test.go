package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestWinMisuseIsAnErrorThatLeavesItUsable(t *testing.T) {
	onEveryWin(t, 2, 8, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int32], _ []int32) {
		ctx, peer, two := t.Context(), 1-c.Rank(), make([]int32, 2)
		for _, err := range []error{
			w.Put(ctx, two, peer, 0), second(w.FetchAndOp(ctx, 1, peer, 0, mpi.Sum)), w.Unlock(ctx, peer), w.UnlockAll(ctx),
			w.Flush(ctx, peer), w.FlushAll(ctx), w.Complete(ctx), w.Wait(ctx), second(w.Test()),
		} {
			wantError(t, err, mpi.ErrEpoch)
		}
		wantError(t, w.Post(0, 0), mpi.ErrRank, "twice")
		wantError(t, w.Lock(ctx, 2, false), mpi.ErrRank)
		noError(t, w.Lock(ctx, peer, false))
		for _, err := range []error{w.Lock(ctx, peer, false), w.LockAll(ctx), w.Start(ctx), w.Get(ctx, two, c.Rank(), 0)} {
			wantError(t, err, mpi.ErrEpoch)
		}
		for _, off := range []int{-1, 7, 8, 1 << 62, math.MaxInt, math.MinInt} {
			wantError(t, w.Get(ctx, two, peer, off), mpi.ErrRange)
		}
		wantError(t, w.GetView(ctx, mpi.Slice(two), peer, 0, mpi.StridedPattern[int32](2, 1, 8)), mpi.ErrRange)
		wantError(t, w.GetView(ctx, mpi.Slice(two), peer, 0, mpi.StridedPattern[int32](3, 1, 2)), mpi.ErrCount)
		wantError(t, w.PutView(ctx, mpi.Slice(two), peer, 0, mpi.IndexedPattern[int32]([]int{1, 1})), mpi.ErrArg, "twice")
		wantError(t, w.PutView(ctx, mpi.Slice([]int{1}), peer, 0, mpi.Pattern[int32]{}), mpi.ErrType)
		wantError(t, w.Put(ctx, two, -1, 0), mpi.ErrRank)
		wantError(t, w.Accumulate(ctx, two, peer, 0, nil), mpi.ErrArg)
		wantError(t, w.Accumulate(ctx, two, peer, 0, mpi.NewOp(func(_, _ []int32) {}, true)), mpi.ErrArg, "predefined")
		wantError(t, w.GetAccumulate(ctx, two, two[:1], peer, 0, mpi.Sum), mpi.ErrCount)
		request := w.Iget(two, 5, 0)
		wantError(t, second(request.Wait(ctx)), mpi.ErrRank, "get")
		noError(t, errors.Join(w.Put(ctx, two, mpi.ProcNull, 99), w.Get(ctx, two, peer, 6), w.Unlock(ctx, peer)))
	})
}

func TestFreedAndNilWinsAreErrors(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		w, _ := makeWin[int](t, c, "allocated", 1)
		noError(t, errors.Join(w.Fence(ctx), second(w.FetchAndOp(ctx, 1, 0, 0, mpi.Sum)), w.Free(ctx)))
		for class, w := range map[error]*mpi.Win[int]{mpi.ErrClosed: w, mpi.ErrArg: nil} {
			for _, err := range []error{
				w.Put(ctx, []int{1}, 0, 0), second(w.FetchAndOp(ctx, 1, 0, 0, mpi.Sum)), w.Fence(ctx), w.Lock(ctx, 0, true), w.Flush(ctx, 0), w.Free(ctx),
			} {
				wantError(t, err, class)
			}
			if w.Local() != nil {
				t.Error("it still has elements")
			}
		}
		wantError(t, second(mpi.AllocWin[string](ctx, c, 1)), mpi.ErrType)
	})
}

func TestWinMemoryThatCannotBeHadFailsEveryRank(t *testing.T) {
	onBothPaths(t, func(t *testing.T) {
		mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
			ctx := t.Context()
			wantError(t, second(mpi.AllocWin[byte](ctx, c, c.Rank()/2*1e15)), mpi.ErrNoMemory, " 100", "bytes")
			wantError(t, second(mpi.AllocWin[int64](ctx, c, math.MaxInt)), mpi.ErrNoMemory)
			if c.Rank() == 0 {
				wantError(t, second(mpi.AllocWin[int64](ctx, c, 1)), mpi.ErrMismatch)
			} else {
				wantError(t, second(mpi.AllocWin[float64](ctx, c, 1)), mpi.ErrMismatch)
			}
			noError(t, c.Barrier(ctx))
		})
	})
}

func TestWinFenceThatOneRankMisusesDoesNotHangTheOthers(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		w, _ := makeWin[int](t, c, "allocated", 1)
		noError(t, c.Barrier(t.Context()))
		var want error = mpi.ErrRevoked
		if c.Rank() == 0 {
			want = mpi.ErrEpoch
			noError(t, w.LockAll(t.Context()))
		}
		wantError(t, w.Fence(t.Context()), want, "locked")
		wantError(t, w.Free(t.Context()), want)
	})
}

func TestWinLockEndsWithItsContext(t *testing.T) {
	onBothPaths(t, func(t *testing.T) {
		mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
			ctx := t.Context()
			w, _ := makeWin[int](t, c, "allocated", 1)
			if c.Rank() == 0 {
				noError(t, w.Lock(ctx, 0, true))
			}
			noError(t, c.Barrier(ctx))
			if c.Rank() == 1 {
				wantError(t, w.Lock(expired(t), 0, false), context.DeadlineExceeded)
			}
			noError(t, c.Barrier(ctx))
			if w.Free(ctx) == nil {
				t.Error("the window survived")
			}
		})
	})
}

func TestWinLockWhoseHolderDiesFailsItsWaiters(t *testing.T) {
	for _, flavor := range []string{"allocated", "user"} {
		for _, exclusive := range []bool{true, false} {
			t.Run(fmt.Sprint(flavor, exclusive), func(t *testing.T) {
				mpitest.Exec(t, 3, func(t testing.TB, c *mpi.Comm) {
					ctx := t.Context()
					w, _ := makeWin[int](t, c, flavor, 1)
					if c.Rank() == 2 {
						noError(t, errors.Join(w.Lock(ctx, 0, exclusive), second(mpi.Recv[int](ctx, c, nil, 0, 0)), second(mpi.Recv[int](ctx, c, nil, 1, 0))))
						mpitest.Crash(t)
					}
					noError(t, mpi.Send[int](ctx, c, nil, 2, 0))
					wantError(t, second(mpi.Recv[int](ctx, c, nil, 2, 0)), mpi.ErrProcFailed)
					wantError(t, w.Lock(ctx, 0, true), mpi.ErrProcFailed)
					wantError(t, w.Free(ctx), mpi.ErrProcFailed)
				})
			})
		}
	}
}

func TestWinTargetThatDiesFailsOnlyItsOwnAccesses(t *testing.T) {
	mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, one := t.Context(), []int{1}
		w, _ := makeWin[int](t, c, "user", 1)
		if c.Rank() == 1 {
			noError(t, second(mpi.Recv[int](ctx, c, nil, 0, 0)))
			mpitest.Crash(t)
		}
		noError(t, errors.Join(w.LockAll(ctx), mpi.Send[int](ctx, c, nil, 1, 0)))
		wantError(t, second(mpi.Recv[int](ctx, c, nil, 1, 0)), mpi.ErrProcFailed)
		wantError(t, w.Get(ctx, one, 1, 0), mpi.ErrProcFailed, "get with rank 1")
		wantError(t, errors.Join(w.Put(ctx, one, 1, 0), w.Flush(ctx, 1)), mpi.ErrProcFailed)
		noError(t, errors.Join(w.Put(ctx, one, 0, 0), w.Flush(ctx, 0)))
		wantError(t, w.UnlockAll(ctx), mpi.ErrProcFailed)
		wantError(t, w.Free(ctx), mpi.ErrProcFailed)
	})
}

func TestWinOutlivesItsSessionAndLeavesNothing(t *testing.T) {
	onBothPaths(t, func(t *testing.T) {
		ctx, before := testkit.Context(t), testkit.Held()
		wins := make([]*mpi.Win[int], 2)
		worlds := testkit.Job(t, 2, nil)
		testkit.Each(t, worlds, func(rank int, c *mpi.Comm) (err error) {
			wins[rank], err = mpi.AllocWin[int](ctx, c, 1000)
			return errors.Join(err, wins[rank].Fence(ctx))
		})
		testkit.Each(t, worlds, func(_ int, c *mpi.Comm) error { return c.Session().Close(ctx) })
		if !testkit.Eventually(func() bool { return testkit.Held().Goroutines <= before.Goroutines }) {
			t.Error("a goroutine outlives the session")
		}
		for _, w := range wins {
			w.Local()[999]++
			wantError(t, w.Free(ctx), mpi.ErrClosed)
		}
		noError(t, testkit.Settle(before))
	})
}
