package pool_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/pool"
)

// square stalls on a negative number.
func square(ctx context.Context, n int) (int, error) {
	if n < 0 {
		return stall(ctx, n)
	}
	return n * n, nil
}

// useAtRandom makes one call, which may have calls in its loop, and may be given up.
func useAtRandom(ctx context.Context, t testing.TB, p *pool.Pool[int, int], r *rand.Rand) {
	n := r.IntN(20)
	switch r.IntN(4) {
	case 0:
		if got, err := p.Do(ctx, n); err != nil || got != n*n {
			t.Errorf("%d gave %d, %v", n, got, err)
		}
	case 1:
		brief, cancel := context.WithTimeout(ctx, time.Duration(n)*10*time.Microsecond)
		defer cancel()
		if _, err := p.Do(brief, -1); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a task without end gave %v", err)
		}
	case 2:
		i := 0
		for got, err := range p.Map(ctx, upTo(n)) {
			if err != nil || got != i*i {
				t.Errorf("%d gave %d, %v", i, got, err)
			}
			i++
			if r.IntN(10) == 0 {
				useAtRandom(ctx, t, p, r)
			}
		}
		if i != n {
			t.Errorf("%d results of %d", i, n)
		}
	default:
		for got, err := range p.MapUnordered(ctx, upTo(-1)) {
			if err != nil || got.Value != got.Index*got.Index {
				t.Errorf("got %v, %v", got, err)
			}
			if got.Index >= n {
				break
			}
		}
	}
}

func TestCallsMayNestOverlapAndBeGivenUp(t *testing.T) {
	for _, ranks := range []int{1, 2, 4} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			run(t, c, square, func(p *pool.Pool[int, int]) {
				ctx := testkit.Context(t)
				var callers sync.WaitGroup
				for seed := range uint64(5) {
					callers.Go(func() {
						r := rand.New(rand.NewPCG(seed, 0))
						for range 30 {
							useAtRandom(ctx, t, p, r)
						}
					})
				}
				callers.Wait()
			})
		})
	}
}

func TestAStuckTaskHoldsUpNoOther(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		run(t, c, square, func(p *pool.Pool[int, int]) {
			inputs, left := slices.Insert(slices.Collect(upTo(200)), 100, -1), 200
			for got, err := range p.MapUnordered(testkit.Context(t), slices.Values(inputs)) {
				if err != nil || got.Value != inputs[got.Index]*inputs[got.Index] {
					t.Fatalf("got %v, %v", got, err)
				}
				if left--; left == 0 {
					break
				}
			}
		})
	})
}

func TestResultsComeAlthoughAWorkerIsAlwaysIdle(t *testing.T) {
	const workers = 7
	mpitest.Run(t, 1+workers, func(t testing.TB, c *mpi.Comm) {
		ctx := testkit.Context(t)
		run(t, c, square, func(p *pool.Pool[int, int]) {
			// A stuck machine may delay a result, but not in every trial.
			isPrompt := func() bool {
				taken := 0
				slow := func(yield func(int) bool) {
					for taken = 1; yield(taken); taken++ {
						time.Sleep(5 * time.Millisecond)
					}
				}
				for _, err := range p.MapUnordered(ctx, slow) {
					return err == nil && taken < workers
				}
				return false
			}
			if !testkit.Eventually(isPrompt) {
				t.Error("no result came until every worker had a task")
			}
		})
	})
}

func TestInputsAndResultsMayBeKeptAndTheirSourceReused(t *testing.T) {
	for _, ranks := range []int{1, 3} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			var kept [][]int
			keep := func(_ context.Context, in []int) ([]int, error) {
				kept = append(kept, in)
				return in, nil
			}
			isWhole := func(s []int) bool { return slices.Equal(s, slices.Repeat([]int{len(s)}, len(s))) }
			run(t, c, keep, func(p *pool.Pool[[]int, []int]) {
				r, source := rand.New(rand.NewPCG(1, 0)), make([]int, 1<<14)
				var lengths []int
				inputs := func(yield func([]int) bool) {
					for more := true; more && len(lengths) < 100; {
						in := source[:r.IntN(1<<r.IntN(15))]
						for i := range in {
							in[i] = len(in)
						}
						lengths = append(lengths, len(in))
						more = yield(in)
					}
				}
				var results [][]int
				for got, err := range p.Map(testkit.Context(t), inputs) {
					if err != nil {
						t.Fatal(err)
					}
					results = append(results, got)
				}
				if !slices.EqualFunc(results, lengths, func(s []int, n int) bool { return len(s) == n && isWhole(s) }) {
					t.Error("a result has changed")
				}
			})
			if slices.ContainsFunc(kept, func(s []int) bool { return !isWhole(s) }) {
				t.Error("an input has changed")
			}
		})
	}
}

func TestANewWorkerServesACallerThatIsWaiting(t *testing.T) {
	mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx := testkit.Context(t)
		run(t, c, stall, func(p *pool.Pool[int, int]) {
			var grower sync.WaitGroup
			defer grower.Wait()
			grower.Go(func() {
				if err := p.Grow(ctx, mpi.Cmd{Args: []string{stuckChildArg}, N: 1}); err != nil {
					t.Error(err)
				}
			})
			for got, err := range p.MapUnordered(ctx, slices.Values([]int{1, 0})) {
				if err != nil || got.Index != 1 {
					t.Errorf("got %v, %v", got, err)
				}
				break
			}
		})
	})
}
