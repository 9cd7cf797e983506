package pool_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/pool"
)

func TestATaskThatKilledAWorkerSparesTheDriver(t *testing.T) {
	for _, job := range []struct{ ranks, length int }{{2, 1}, {3, 1}, {2, 1 << 20}} {
		mpitest.Exec(t, job.ranks, func(t testing.TB, c *mpi.Comm) {
			deadly := strings.Repeat("!", job.length)
			work := func(_ context.Context, text string) (string, error) {
				if text == deadly && c.Rank() == 0 {
					t.Error("the driver was given the task")
				} else if text == deadly {
					mpitest.Crash(t)
				}
				return text + text, nil
			}
			run(t, c, work, func(p *pool.Pool[string, string]) {
				inputs, n := []string{"a", "b", deadly, "c", deadly, "d"}, 0
				for got, err := range p.Map(t.Context(), slices.Values(inputs)) {
					if in := inputs[n]; in == deadly && !errors.Is(err, mpi.ErrProcFailed) || in != deadly && got != in+in {
						t.Errorf("task %d gave %.9q, %v", n, got, err)
					}
					n++
				}
				if _, err := p.Do(t.Context(), deadly); !errors.Is(err, mpi.ErrProcFailed) || p.Workers() != 0 || n != len(inputs) {
					t.Errorf("after %d tasks, with %d workers: %v", n, p.Workers(), err)
				}
			})
		})
	}
}

func TestATaskIsNotBlamedForAWorkerThatDiedBeforeIt(t *testing.T) {
	for _, length := range []int{1, 1 << 20} {
		mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
			if c.Rank() == 1 {
				go func() {
					if _, err := mpi.Recv[byte](t.Context(), c, nil, 0, 0); err == nil {
						mpitest.Crash(t)
					}
				}()
			}
			measure := func(_ context.Context, text string) (int, error) { return len(text), nil }
			run(t, c, measure, func(p *pool.Pool[string, int]) {
				_, err := p.Do(t.Context(), "")
				if err := errors.Join(err, mpi.Send[byte](t.Context(), c, nil, 1, 0)); err != nil {
					t.Fatal(err)
				}
				if !testkit.Eventually(func() bool { return len(c.Failed()) == 1 }) {
					t.Fatal("the worker lives")
				}
				if got, err := p.Do(t.Context(), strings.Repeat("x", length)); err != nil || got != length {
					t.Errorf("got %d, %v", got, err)
				}
			})
		})
	}
}

func TestTasksGoOnWhenAWorkersContextEnds(t *testing.T) {
	for _, length := range []int{1, 1 << 20} {
		mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
			ctx, cancel := context.WithCancel(testkit.Context(t))
			defer cancel()
			measure := func(_ context.Context, text string) (int, error) {
				if c.Rank() == 1 {
					cancel()
				}
				return len(text), nil
			}
			err := pool.Run(ctx, c, measure, func(p *pool.Pool[string, int]) error {
				for got, err := range p.Map(ctx, slices.Values(slices.Repeat([]string{strings.Repeat("x", length)}, 20))) {
					if err != nil || got != length {
						t.Errorf("got %d, %v", got, err)
					}
				}
				return nil
			})
			if c.Rank() == 1 && !errors.Is(err, context.Canceled) || c.Rank() != 1 && err != nil {
				t.Errorf("got %v", err)
			}
		})
	}
}
