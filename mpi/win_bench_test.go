package mpi_test

import (
	"context"
	"errors"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// A winBench is one of two ranks, each of which works on the other's part.
type winBench struct {
	*mpi.Win[float64]
	ctx      context.Context
	peer     int
	src, dst []float64
	view     mpi.View
	pattern  mpi.Pattern[float64]
}

func benchWin(b *testing.B, sizes []int, open func(*winBench) error, step func(*winBench) error) {
	for _, flavor := range []string{"allocated", "user"} {
		b.Run(flavor, func(b *testing.B) {
			var wins [2][]*mpi.Win[float64]
			testkit.Steps(b, 2, sizes, func(c *mpi.Comm, n int) (testkit.Step, error) {
				w := &winBench{ctx: b.Context(), peer: 1 - c.Rank(), src: make([]float64, n), dst: make([]float64, n)}
				w.view, w.pattern = mpi.Slice(w.src), mpi.StridedPattern[float64](n, 1, 2)
				w.Win, _ = makeWin[float64](b, c, flavor, 2*n)
				wins[c.Rank()] = append(wins[c.Rank()], w.Win)
				return func() error { return step(w) }, open(w)
			})
			for _, w := range append(wins[0], wins[1]...) {
				_ = w.Free(b.Context()) // its session has closed, so this only releases the memory
			}
		})
	}
}

var winElements = []int{1, 1 << 14, 10 << 14}

func BenchmarkWinAccess(b *testing.B) {
	for _, access := range []struct {
		name  string
		sizes []int
		do    func(w *winBench) error
	}{
		{"put", winElements, func(w *winBench) error { return w.Put(w.ctx, w.src, w.peer, 0) }},
		{"get", winElements, func(w *winBench) error { return w.Get(w.ctx, w.dst, w.peer, 0) }},
		{"accumulate", winElements, func(w *winBench) error { return w.Accumulate(w.ctx, w.src, w.peer, 0, mpi.Sum) }},
		{"get-accumulate", winElements, func(w *winBench) error { return w.GetAccumulate(w.ctx, w.dst, w.src, w.peer, 0, mpi.Max) }},
		{"strided put", winElements, func(w *winBench) error { return w.PutView(w.ctx, w.view, w.peer, 0, w.pattern) }},
		{"strided accumulate", winElements, func(w *winBench) error { return w.AccumulateView(w.ctx, w.view, w.peer, 0, w.pattern, mpi.Sum) }},
		{"iget", winElements, func(w *winBench) error { return second(new(w.Iget(w.dst, w.peer, 0)).Wait(w.ctx)) }},
		{"fetch-and-op", []int{1}, func(w *winBench) error { return second(w.FetchAndOp(w.ctx, 1, w.peer, 0, mpi.Sum)) }},
		{"compare-and-swap", []int{1}, func(w *winBench) error { return second(w.CompareAndSwap(w.ctx, 0, 0, w.peer, 0)) }},
	} {
		b.Run(access.name, func(b *testing.B) {
			benchWin(b, access.sizes, func(w *winBench) error { return w.LockAll(w.ctx) },
				func(w *winBench) error { return errors.Join(access.do(w), w.Flush(w.ctx, w.peer)) })
		})
	}
}

// BenchmarkWinEpoch makes so many puts of one element in each epoch.
func BenchmarkWinEpoch(b *testing.B) {
	puts := func(w *winBench) (err error) {
		for i := range w.src {
			err = errors.Join(err, w.Put(w.ctx, w.src[:1], w.peer, i))
		}
		return err
	}
	sizes, nothing := []int{1, 100, 1000}, func(*winBench) error { return nil }
	b.Run("fence", func(b *testing.B) {
		benchWin(b, sizes, func(w *winBench) error { return w.Fence(w.ctx) }, func(w *winBench) error { return errors.Join(puts(w), w.Fence(w.ctx)) })
	})
	b.Run("lock", func(b *testing.B) {
		benchWin(b, sizes, nothing, func(w *winBench) error { return w.WithLock(w.ctx, w.peer, true, func() error { return puts(w) }) })
	})
	b.Run("lock all", func(b *testing.B) {
		benchWin(b, sizes, nothing, func(w *winBench) error { return errors.Join(w.LockAll(w.ctx), puts(w), w.UnlockAll(w.ctx)) })
	})
	b.Run("post", func(b *testing.B) {
		benchWin(b, sizes, nothing, func(w *winBench) error {
			return errors.Join(w.Post(w.peer), w.Start(w.ctx, w.peer), puts(w), w.Complete(w.ctx), w.Wait(w.ctx))
		})
	})
}

func BenchmarkWinAllocAndFree(b *testing.B) {
	testkit.Steps(b, 2, winElements, func(c *mpi.Comm, n int) (testkit.Step, error) {
		return func() error {
			w, err := mpi.AllocWin[float64](b.Context(), c, n)
			return errors.Join(err, w.Free(b.Context()))
		}, nil
	})
}
