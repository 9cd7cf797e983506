package mpi_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestListsOfRequestsAreTestedWithoutLosingAny(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx, got := t.Context(), make([]int, 4)
		reqs := make([]mpi.Request, 5) // the last is never live
		for i := range got {
			reqs[i] = mpi.Irecv(c, got[i:i+1], 0, mpi.Tag(i))
		}
		deliver := func(tag mpi.Tag, n int) {
			noError(t, mpi.Send(ctx, c, make([]int, n), 0, tag))
			<-reqs[tag].Done()
		}
		if i, _, done, err := mpi.TestAny(reqs); i != -1 || done || err != nil || len(mpi.TestSome(reqs, nil)) != 0 {
			t.Fatalf("before any message: %d, %v, %v", i, done, err)
		}
		wantError(t, second(mpi.WaitSome(expired(t), reqs, nil)), context.DeadlineExceeded)

		deliver(2, 1)
		if done, err := mpi.TestAll(reqs, nil); done || err != nil || !reqs[2].Live() {
			t.Fatalf("TestAll with one of four: %v, %v", done, err)
		}
		if st, done, _ := reqs[2].Peek(); !done || st.Tag != 2 {
			t.Fatalf("Peek: %+v, %v", st, done)
		}
		if i, st, done, err := mpi.TestAny(reqs); i != 2 || st.Tag != 2 || !done || err != nil || reqs[2].Live() {
			t.Fatalf("TestAny: %d, %+v, %v, %v", i, st, done, err)
		}

		deliver(3, 2)
		deliver(1, 1)
		some, err := mpi.WaitSome(ctx, reqs, nil)
		if err != nil || len(some) != 2 || some[0].Index != 1 || some[0].Err != nil || some[1].Index != 3 {
			t.Fatalf("WaitSome: %+v, %v", some, err)
		}
		wantError(t, some[1].Err, mpi.ErrTruncate)

		deliver(0, 1)
		statuses := make([]mpi.Status, 5)
		if done, err := mpi.TestAll(reqs, statuses); !done || err != nil || statuses[0].Count != 1 {
			t.Fatalf("TestAll at the end: %v, %v", done, err)
		}
		if i, _, done, _ := mpi.TestAny(reqs); i != -1 || !done {
			t.Errorf("with none live: %d, %v", i, done)
		}
	})
}

func TestReceivesOfAnyLengthMatchInTheOrderPosted(t *testing.T) {
	lengths := []int{200000, 0, 3, 5000}
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, other := t.Context(), 1-c.Rank()
		for _, sendFirst := range []bool{false, true} {
			var reqs []mpi.Request
			send := func() {
				for _, n := range lengths {
					reqs = append(reqs, mpi.Isend(c, countTo(n), other, 0))
				}
			}
			if sendFirst {
				send()
				noError(t, second(c.Probe(ctx, other, 0)))
			}
			got := make([][]int32, len(lengths))
			for i := range got {
				got[i] = []int32{-1}
				reqs = append(reqs, mpi.IrecvAppend(c, &got[i], other, 0))
			}
			noError(t, c.Barrier(ctx))
			if !sendFirst {
				send()
			}
			noError(t, mpi.WaitAll(ctx, reqs, nil))
			for i, n := range lengths {
				if !slices.Equal(got[i], append([]int32{-1}, countTo(n)...)) {
					t.Errorf("receive %d got %d elements, want %d", i, len(got[i])-1, n)
				}
			}
		}
		r := mpi.IrecvAppend(c, new([]int), 2, 0)
		wantError(t, second(r.Wait(ctx)), mpi.ErrRank, "recv")
		if r = mpi.IrecvAppend(c, new([]int), c.Rank(), 7); !r.Cancel() {
			t.Error("an unmatched receive could not be cancelled")
		}
	})
}

func TestCheckCatchesASendBufferChangedInFlight(t *testing.T) {
	t.Setenv("METHANE_CHECK", "1")
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		for _, n := range []int{4, 100000} {
			buf := countTo(2 * n)
			even := mpi.Strided(buf, n, 1, 2)
			plan := c.NewPlan()
			plan.Send(even, 0, 0)
			for _, start := range []func() mpi.Request{plan.Start, func() mpi.Request { return c.IsendView(even, 0, 0) }} {
				for _, at := range []int{2*n - 1, 2*n - 2} {
					req := start()
					buf[at]++
					noError(t, second(mpi.Recv(t.Context(), c, make([]int32, n), 0, 0)))
					_, err := req.Wait(t.Context())
					if at%2 == 0 {
						wantError(t, err, mpi.ErrArg, "changed", "send to rank 0")
					} else {
						noError(t, err)
					}
				}
			}
		}
	})
}

func TestAFunctionCanStandAmongRequests(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		reqs := []mpi.Request{mpi.Irecv(c, []int{0}, 0, 0), c.Go("read", func() error { return io.EOF })}
		i, _, err := mpi.WaitAny(t.Context(), reqs)
		wantError(t, err, io.EOF, "read on world")
		if i != 1 || !reqs[0].Cancel() {
			t.Errorf("request %d ended", i)
		}
	})
}

func TestTheLibraryAndTheHostHaveNames(t *testing.T) {
	if !strings.HasPrefix(mpi.LibraryVersion(), "Methane ") || mpi.ProcessorName() == "" {
		t.Errorf("got %q on %q", mpi.LibraryVersion(), mpi.ProcessorName())
	}
}

func TestWaitAnyReportsOneSidedAccessesThatEndAtOnce(t *testing.T) {
	onEveryWin(t, 2, 4, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int32], _ []int32) {
		ctx, peer, buf := t.Context(), 1-c.Rank(), make([]int32, 3)
		noError(t, w.LockAll(ctx))
		reqs := []mpi.Request{w.Iget(buf[:1], peer, 0), w.Iput(buf[1:2], peer, 1), w.Iget(buf[2:], c.Rank(), 2), w.Iget(nil, peer, 0)}
		for left := len(reqs); left > 0; left-- {
			if i, _, err := mpi.WaitAny(ctx, reqs); i < 0 || err != nil {
				t.Errorf("with %d requests left, WaitAny gave %d, %v", left, i, err)
			}
		}
		noError(t, w.UnlockAll(ctx))
	})
}
