package pool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/pool"
)

const childArg, stuckChildArg = "grown-worker", "grown-worker-that-stalls"

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, childArg) {
		mpi.Main(func(ctx context.Context, world *mpi.Comm) error { return pool.Run(ctx, world, pid, nil) })
	}
	if slices.Contains(os.Args, stuckChildArg) {
		mpi.Main(func(ctx context.Context, world *mpi.Comm) error { return pool.Run(ctx, world, stall, nil) })
	}
	if len(os.Args) > 2 && os.Args[1] == programArg {
		mpi.Main(programs[os.Args[2]].main)
	}
	os.Exit(m.Run())
}

func pid(context.Context, int) (int, error) { return os.Getpid(), nil }

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i != n && yield(i); i++ {
		}
	}
}

func spell(_ context.Context, n int) (string, error) {
	switch n {
	case 13:
		return "", fmt.Errorf("unlucky: %w", io.EOF)
	case 17:
		panic("seventeen")
	case 19:
		return strings.Repeat("x", 1<<20), nil
	}
	return fmt.Sprint(n), nil
}

func checkSpelling(t testing.TB, n int, got string, err error) {
	t.Helper()
	failure, _ := errors.AsType[*pool.TaskError](err)
	var ok bool
	switch n {
	case 13:
		ok = failure != nil && errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe)
	case 17:
		ok = failure != nil && failure.Text == "seventeen" && strings.Contains(err.Error(), "pool_test.spell")
	default:
		want, _ := spell(t.Context(), n)
		ok = err == nil && got == want
	}
	if !ok {
		t.Errorf("task %d gave %.20q, %v", n, got, err)
	}
}

func run[In, Out any](t testing.TB, c *mpi.Comm, work func(context.Context, In) (Out, error), drive func(*pool.Pool[In, Out])) {
	t.Helper()
	if err := pool.Run(t.Context(), c, work, func(p *pool.Pool[In, Out]) error { drive(p); return nil }); err != nil {
		t.Error(err)
	}
}

func TestEveryTaskGivesItsResultOrError(t *testing.T) {
	for ranks, tasks := range map[int]int{1: 1100, 2: 50, 5: 200} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			run(t, c, spell, func(p *pool.Pool[int, string]) {
				n := 0
				for got, err := range p.Map(t.Context(), upTo(tasks)) {
					checkSpelling(t, n, got, err)
					n++
				}
				seen := map[int]bool{}
				for got, err := range p.MapUnordered(t.Context(), upTo(tasks)) {
					checkSpelling(t, got.Index, got.Value, err)
					seen[got.Index] = true
				}
				if n != tasks || len(seen) != tasks || p.Workers() != ranks-1 {
					t.Errorf("%d and %d results from %d workers", n, len(seen), p.Workers())
				}
				var callers sync.WaitGroup
				for n := range 30 {
					callers.Go(func() {
						got, err := p.Do(t.Context(), n)
						checkSpelling(t, n, got, err)
					})
				}
				callers.Wait()
			})
		})
	}
}

func TestInputsAreNotTakenFarAheadOfAStuckTask(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		run(t, c, stall, func(p *pool.Pool[int, int]) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			taken := 0
			inputs := func(yield func(int) bool) {
				for more := yield(1); more; more = yield(0) {
					if taken++; taken == 1000 {
						time.AfterFunc(100*time.Millisecond, cancel)
					}
				}
			}
			for _, err := range p.Map(ctx, inputs) {
				if !errors.Is(err, context.Canceled) || taken > 1100 {
					t.Errorf("got %v after %d inputs", err, taken)
				}
			}
		})
	})
}

// stall returns only when it is cancelled, unless its input is 0.
func stall(ctx context.Context, n int) (int, error) {
	if n != 0 {
		<-ctx.Done()
	}
	return n, ctx.Err()
}

func TestTasksThatNobodyWaitsForAreCancelled(t *testing.T) {
	for _, ranks := range []int{1, 3} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			var kept *pool.Pool[int, int]
			var stragglers sync.WaitGroup
			run(t, c, stall, func(p *pool.Pool[int, int]) {
				for range 5 {
					for first, err := range p.Map(t.Context(), upTo(-1)) {
						if first != 0 || err != nil {
							t.Fatalf("got %d, %v", first, err)
						}
						break
					}
					ctx, cancel := context.WithCancel(t.Context())
					var errs []error
					for _, err := range p.MapUnordered(ctx, upTo(-1)) {
						errs = append(errs, err)
						cancel()
					}
					cancel()
					if len(errs) != 2 || errs[0] != nil || !errors.Is(errs[1], context.Canceled) {
						t.Fatalf("a cancelled map gave %v", errs)
					}
				}
				kept = p
				stragglers.Go(func() {
					if _, err := p.Do(t.Context(), 1); err == nil {
						t.Error("a task outlived the pool")
					}
				})
			})
			stragglers.Wait()
			if kept != nil {
				if _, err := kept.Do(t.Context(), 0); !errors.Is(err, mpi.ErrClosed) {
					t.Errorf("after the end: %v", err)
				}
			}
		})
	}
}

func TestWorkersLeaveWhenTheDriversContextEnds(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if c.Barrier(ctx) != nil {
			t.Fatal("no barrier")
		}
		err := pool.Run(ctx, c, stall, func(p *pool.Pool[int, int]) error {
			go cancel()
			_, err := p.Do(t.Context(), 1)
			return err
		})
		if !errors.Is(err, context.Canceled) && !errors.Is(err, mpi.ErrRevoked) {
			t.Errorf("got %v", err)
		}
	})
}

func TestADeadWorkersTaskRunsElsewhere(t *testing.T) {
	for _, ranks := range []int{3, 4} {
		mpitest.Exec(t, ranks, func(t testing.TB, c *mpi.Comm) {
			work := func(_ context.Context, n int) (int, error) {
				if c.Rank() == 1 {
					mpitest.Crash(t)
				}
				return n * n, nil
			}
			run(t, c, work, func(p *pool.Pool[int, int]) {
				n := 0
				for got, err := range p.Map(t.Context(), upTo(-1)) {
					if err != nil || got != n*n {
						t.Fatalf("task %d gave %d, %v", n, got, err)
					}
					if n++; n > 100 && p.Workers() == ranks-2 {
						break
					}
				}
			})
		})
	}
}

func TestATaskThatKillsItsWorkersIsGivenUp(t *testing.T) {
	mpitest.Exec(t, 5, func(t testing.TB, c *mpi.Comm) {
		work := func(_ context.Context, deadly bool) (int, error) {
			if deadly {
				mpitest.Crash(t)
			}
			return c.Rank(), nil
		}
		run(t, c, work, func(p *pool.Pool[bool, int]) {
			if _, err := p.Do(t.Context(), true); !errors.Is(err, mpi.ErrProcFailed) || p.Workers() != 1 {
				t.Errorf("got %v, with %d workers left", err, p.Workers())
			}
			if rank, err := p.Do(t.Context(), false); err != nil || rank == 0 {
				t.Errorf("the next task gave %d, %v", rank, err)
			}
		})
	})
}

func TestAPoolGrowsBySpawning(t *testing.T) {
	mpitest.Exec(t, 1, func(t testing.TB, c *mpi.Comm) {
		run(t, c, pid, func(p *pool.Pool[int, int]) {
			if err := p.Grow(t.Context(), mpi.Cmd{Path: "/no/such/program", N: 1}); !errors.Is(err, mpi.ErrSpawn) {
				t.Errorf("a missing program gave %v", err)
			}
			for _, n := range []int{2, 1} {
				if err := p.Grow(t.Context(), mpi.Cmd{Args: []string{childArg}, N: n}); err != nil {
					t.Fatal(err)
				}
			}
			others := map[int]bool{}
			for got, err := range p.MapUnordered(t.Context(), upTo(-1)) {
				if err != nil {
					t.Fatal(err)
				}
				if got.Value != os.Getpid() {
					others[got.Value] = true
				}
				if len(others) == 3 {
					break
				}
			}
		})
		if !testkit.Eventually(func() bool { return testkit.Held().Tables == 1 }) {
			t.Errorf("still holding %+v", testkit.Held())
		}
	})
}

func TestTypesThatCannotBeSentAreRefused(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		call := func(context.Context, func()) (int, error) { return 0, nil }
		if err := pool.Run(t.Context(), c, call, nil); !errors.Is(err, mpi.ErrType) {
			t.Errorf("a function as a task: %v", err)
		}
		echo := func(_ context.Context, v any) (any, error) { return []any{v, t.Name}, nil }
		run(t, c, echo, func(p *pool.Pool[any, any]) {
			for _, in := range []any{make(chan int), "the result has a function"} {
				if _, err := p.Do(t.Context(), in); !errors.Is(err, mpi.ErrType) {
					t.Errorf("%v gave %v", in, err)
				}
			}
		})
	})
}

func TestNilInputsAreAnError(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		run(t, c, pid, func(p *pool.Pool[int, int]) {
			var errs []error
			for _, err := range p.Map(t.Context(), nil) {
				errs = append(errs, err)
			}
			for _, err := range p.MapUnordered(t.Context(), nil) {
				errs = append(errs, err)
			}
			if len(errs) != 2 || !errors.Is(errs[0], mpi.ErrArg) || !errors.Is(errs[1], mpi.ErrArg) {
				t.Errorf("got %v", errs)
			}
		})
	})
}
