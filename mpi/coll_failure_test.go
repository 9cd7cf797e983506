package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// freshAndBusy calls f with a new communicator, which uses messages, and then with one that
// has been busy enough to have shared memory.
func freshAndBusy(t testing.TB, world *mpi.Comm, f func(c *mpi.Comm)) {
	for _, calls := range []int{0, 20} {
		c, err := world.Dup(t.Context())
		noError(t, err)
		for range calls {
			noError(t, mpi.Bcast(t.Context(), c, make([]int, 100), 0))
		}
		noError(t, world.Barrier(t.Context()))
		f(c)
		noError(t, world.Barrier(t.Context()))
		noError(t, c.Close())
	}
}

func TestRanksThatDisagreeGetAnErrorThatSaysHow(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, world *mpi.Comm) {
		ctx, odd := t.Context(), world.Rank()/2
		ints := func(n int) []int { return make([]int, n) }
		for _, test := range []struct {
			words string
			call  func(c *mpi.Comm) error
		}{
			{"allreduce of 16 bytes of int64 with Sum", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, ints(1+odd), ints(1+odd), mpi.Sum) }},
			{"of 800008 bytes", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, ints(1+odd*1e5), ints(1+odd*1e5), mpi.Sum) }},
			{"with Max", func(c *mpi.Comm) error {
				return second(mpi.AllreduceValue(ctx, c, 1, []mpi.Op[int]{mpi.Sum[int], mpi.Max[int]}[odd]))
			}},
			{"of float64", func(c *mpi.Comm) error {
				if odd == 1 {
					return mpi.Bcast(ctx, c, []float64{1}, 0)
				}
				return mpi.Bcast(ctx, c, ints(1), 0)
			}},
			{"called barrier", func(c *mpi.Comm) error {
				if odd == 1 {
					return c.Barrier(ctx)
				}
				return mpi.Allgather(ctx, c, ints(3), ints(1))
			}},
			// No root receives, so the barrier finds out, in one of two ways. A rank that reads another's
			// barrier sees only that its history differs. On shared memory, a rank that has to wait for
			// another's barrier first compares that rank's broadcast, and so can name both roots.
			{`different arguments to an earlier collective|called bcast .*, root \d, but rank \d called bcast .*, root \d`, func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, ints(1), c.Rank()) }},
			{"where 16 were expected", func(c *mpi.Comm) error {
				return mpi.GathervInto(ctx, c, [][]int{ints(1), ints(1), ints(2)}, ints(1), 0)
			}},
			{"where 24 were expected", func(c *mpi.Comm) error {
				return mpi.AlltoallvInto(ctx, c, [][]int{ints(1 + 2*odd), ints(1), ints(1)}, [][]int{ints(1), ints(1), ints(1)})
			}},
			// In these two nobody sends, and nobody receives.
			{"root ", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, ints(1), (c.Rank()+1)%3) }},
			{"root ", func(c *mpi.Comm) error { return mpi.Scatter(ctx, c, ints(1e5), ints(3e5), c.Rank()) }},
		} {
			freshAndBusy(t, world, func(c *mpi.Comm) {
				err := test.call(c)
				if err == nil { // a rank that only gives cannot know yet
					err = c.Barrier(ctx)
				}
				wantError(t, err, mpi.ErrMismatch)
				if said, _ := mpi.AllreduceValue(ctx, world, regexp.MustCompile(test.words).MatchString(err.Error()), mpi.Or); !said {
					t.Errorf("no rank says %q: %v", test.words, err)
				}
			})
		}
	})
}

func TestABadArgumentOnOneRankReleasesTheOthers(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, world *mpi.Comm) {
		ctx, s := t.Context(), make([]int, 8)
		ended, cancel := context.WithCancel(ctx)
		cancel()
		for _, test := range []struct {
			class error
			words string
			call  func(c *mpi.Comm) error
		}{
			{context.Canceled, "context canceled", func(c *mpi.Comm) error { return c.Barrier(ended) }},
			{mpi.ErrRank, "root 2 is not between 0 and 1", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, s, 2) }},
			{mpi.ErrRank, "root", func(c *mpi.Comm) error { return mpi.Bcast(ctx, c, s, mpi.Root) }},
			{mpi.ErrType, "pointer", func(c *mpi.Comm) error { return second(mpi.BcastValue(ctx, c, "text", 0)) }},
			{mpi.ErrArg, "operation is nil", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, s, s, nil) }},
			{mpi.ErrCount, "room for 3 elements, but 4 elements", func(c *mpi.Comm) error { return mpi.Scan(ctx, c, s[:3], s[4:], mpi.Sum) }},
			{mpi.ErrCount, "room for 2 elements, but 4 elements", func(c *mpi.Comm) error { return mpi.Allgather(ctx, c, s[:2], s[6:]) }},
			{mpi.ErrCount, "not 2 equal blocks", func(c *mpi.Comm) error { return mpi.Alltoall(ctx, c, s[:3], s[5:]) }},
			{mpi.ErrCount, "1 blocks, where 2", func(c *mpi.Comm) error { return mpi.AllgathervInto(ctx, c, [][]int{s}, nil) }},
			{mpi.ErrCount, "gives itself", func(c *mpi.Comm) error { return mpi.AllgathervInto(ctx, c, [][]int{s, nil}, nil) }},
			{mpi.ErrArg, "overlap", func(c *mpi.Comm) error { return mpi.Allreduce(ctx, c, s[1:], s[:7], mpi.Sum) }},
			{mpi.ErrArg, "overlap", func(c *mpi.Comm) error { return mpi.Allgather(ctx, c, s, s[4:]) }},
			{mpi.ErrArg, "two blocks of dst", func(c *mpi.Comm) error { return mpi.AllgathervInto(ctx, c, [][]int{s[:2], s[1:3]}, s[6:]) }},
			{mpi.ErrArg, "overlap", func(c *mpi.Comm) error {
				return mpi.AlltoallvInto(ctx, c, [][]int{s[:4], s[4:]}, [][]int{s[4:], s[:4]})
			}},
			{mpi.ErrRank, "root -1", func(c *mpi.Comm) error { return second(new(mpi.Ibcast(c, s, -1)).Wait(ctx)) }},
		} {
			freshAndBusy(t, world, func(c *mpi.Comm) {
				if c.Rank() == 0 {
					wantError(t, test.call(c), test.class, test.words)
				}
				wantError(t, c.Barrier(ctx), mpi.ErrRevoked, "by rank 0", test.words)
			})
		}
		wantError(t, (*mpi.Comm)(nil).Barrier(ctx), mpi.ErrArg, "nil")
		wantError(t, second(new(mpi.Collective{}.Start()).Wait(ctx)), mpi.ErrArg, "nil")
		wantError(t, mpi.Allgatherv(ctx, world.Session().Self(), nil, s), mpi.ErrArg, "dst is nil")
	})
}

func TestCheckNamesTheOddRanksOut(t *testing.T) {
	t.Setenv("METHANE_CHECK", "1")
	mpitest.Run(t, 5, func(t testing.TB, c *mpi.Comm) {
		ctx, buf := t.Context(), make([]float32, 2)
		wantError(t, mpi.Bcast(ctx, c, buf, c.Rank()%2*3), mpi.ErrMismatch,
			"rank 1, rank 3 called bcast of 8 bytes of float32, root 3; rank 0, rank 2, rank 4 called bcast of 8 bytes of float32, root 0")
		noError(t, mpi.Allreduce(ctx, c, buf, buf, mpi.Sum))

		// The others join only after the change.
		gate, err := c.Dup(ctx)
		noError(t, err)
		if c.Rank() == 0 && !testkit.Race {
			request := mpi.Igather(c, make([]float32, 10), buf, 0)
			buf[1]++
			noError(t, gate.Barrier(ctx))
			wantError(t, second(request.Wait(ctx)), mpi.ErrArg, "gather", "changed")
			return
		}
		noError(t, gate.Barrier(ctx))
		if err := mpi.Gather(ctx, c, make([]float32, 10), buf, 0); err != nil {
			wantError(t, err, mpi.ErrRevoked, "changed")
		}
	})
}

func TestCheckCatchesASendBufferChangedDuringABlockingCollective(t *testing.T) {
	t.Setenv("METHANE_CHECK", "1")
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		src := []int{1}
		meddle := mpi.NewOp(func(_, _ []int) { src[0]++ }, true)
		err := mpi.Reduce(t.Context(), c, []int{0}, src, meddle, 0)
		if c.Rank() == 0 {
			wantError(t, err, mpi.ErrArg, "reduce", "changed")
		}
	})
}

func TestTwoBlockingCollectivesAtOnceAreRefused(t *testing.T) {
	ctx, c, other := twoRanks(t)
	errs := make(chan error, 2)
	for range 2 {
		go func() { errs <- c.Barrier(ctx) }()
	}
	both := errors.Join(<-errs, <-errs)
	wantError(t, both, mpi.ErrConcurrent)
	wantError(t, both, mpi.ErrRevoked)
	wantError(t, errors.Join(other.Barrier(ctx), other.Barrier(ctx)), mpi.ErrRevoked)
}

func TestAContextThatEndsInACollectiveReleasesEverybody(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, world *mpi.Comm) {
		for _, n := range []int{1, 100_000} {
			for _, queued := range []bool{false, true} {
				freshAndBusy(t, world, func(c *mpi.Comm) {
					ctx, all := t.Context(), make([]int, 3*n)
					var earlier mpi.Request
					if queued && c.Rank() < 2 {
						earlier = c.Ibarrier()
					}
					switch c.Rank() {
					case 0:
						wantError(t, mpi.Alltoall(expired(t), c, all, all), context.DeadlineExceeded)
					case 1:
						wantError(t, mpi.Alltoall(ctx, c, all, all), mpi.ErrRevoked, "deadline")
					}
					_, err := earlier.Wait(ctx)
					if queued && c.Rank() < 2 {
						wantError(t, err, mpi.ErrRevoked)
					}
				})
			}
		}
	})
}

func TestAPanicInAnOperationReleasesTheOthers(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		defer func() {
			if value := recover(); (value != nil) != (c.Rank() == 0) {
				t.Errorf("recovered %v", value)
			}
			wantError(t, c.Barrier(t.Context()), mpi.ErrRevoked, "panicked")
		}()
		_ = mpi.Reduce(t.Context(), c, []int{0}, []int{1}, mpi.NewOp(func(_, _ []int) { panic("bad") }, true), 0)
	})
}

func TestARankThatDiesInACollectiveHangsNobody(t *testing.T) {
	for _, test := range []struct{ n, calls int }{{1, 2}, {1, 30}, {200_000, 2}, {200_000, 12}} {
		t.Run(fmt.Sprint(test.n, " elements, call ", test.calls), func(t *testing.T) {
			mpitest.Exec(t, 4, func(t testing.TB, c *mpi.Comm) {
				call, buf := 0, make([]int, test.n)
				op := mpi.NewOp(func(_, _ []int) {
					if c.Rank() == 2 && call == test.calls {
						mpitest.Crash(t)
					}
				}, true)
				var err error
				for ; err == nil; call++ {
					err = mpi.Allreduce(t.Context(), c, buf, buf, op)
				}
				wantError(t, err, mpi.ErrProcFailed)
			})
		})
	}
}

func TestARankThatLeavesWithoutACollectiveHangsNobody(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, world *mpi.Comm) {
		freshAndBusy(t, world, func(c *mpi.Comm) {
			if c.Rank() == 1 {
				noError(t, c.Close())
			} else if err := c.Barrier(t.Context()); !errors.Is(err, mpi.ErrRevoked) {
				wantError(t, err, mpi.ErrClosed)
			}
		})
	})
}

func TestScanTakesElementsOfNoSize(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		buf, nothing := make([]struct{}, 3), mpi.NewOp(func(_, _ []struct{}) {}, true)
		noError(t, mpi.Scan(t.Context(), c, buf, buf, nothing))
		noError(t, mpi.Exscan(t.Context(), c, buf, buf, nothing))
	})
}
