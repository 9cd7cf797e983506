package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// A winKind is a way to get a window, and the path that its accesses take.
type winKind struct {
	name, flavor, shm string
}

var winKinds = []winKind{
	{"allocated", "allocated", ""}, {"shared", "shared", ""}, {"user", "user", ""}, {"dynamic", "dynamic", ""},
	{"allocated over tcp", "allocated", "0"}, {"shared over tcp", "shared", "0"},
}

func useSharedMemory(t testing.TB, shm string) {
	if shm != "" {
		t.Setenv("METHANE_SHM", shm)
		t.Setenv("METHANE_NETMOD", "tcp")
	}
}

// onBothPaths runs f over shared memory and over the network.
func onBothPaths(t *testing.T, f func(t *testing.T)) {
	t.Run("shm", f)
	t.Run("tcp", func(t *testing.T) {
		useSharedMemory(t, "0")
		f(t)
	})
}

func makeWin[T any](t testing.TB, c *mpi.Comm, flavor string, n int) (w *mpi.Win[T], local []T) {
	ctx := t.Context()
	var err error
	switch flavor {
	case "allocated":
		w, err = mpi.AllocWin[T](ctx, c, n)
	case "shared":
		w, err = mpi.AllocSharedWin[T](ctx, c, n)
	case "user":
		w, err = mpi.NewWin(ctx, c, make([]T, n))
	case "dynamic":
		local = make([]T, n)
		w, err = mpi.NewDynamicWin[T](ctx, c)
		noError(t, errors.Join(err, w.Attach(local, 0), c.Barrier(ctx)))
		return w, local
	}
	noError(t, err)
	return w, w.Local()
}

// onEveryWin runs f with a window of each kind, of n elements on each rank.
func onEveryWin[T any](t *testing.T, ranks, n int, f func(t testing.TB, c *mpi.Comm, w *mpi.Win[T], local []T)) {
	for _, kind := range winKinds {
		t.Run(kind.name, func(t *testing.T) {
			useSharedMemory(t, kind.shm)
			mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
				w, local := makeWin[T](t, c, kind.flavor, n)
				f(t, c, w, local)
				noError(t, w.Free(t.Context()))
			})
		})
	}
}

func ramp(n int, from int64) []int64 {
	values := make([]int64, n)
	for i := range values {
		values[i] = from + int64(i)
	}
	return values
}

func wantElements[T comparable](t testing.TB, what string, got, want []T) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d elements, want %d", what, len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			t.Fatalf("%s: element %d of %d is %v, want %v", what, i, len(got), got[i], want[i])
		}
	}
}

func TestWinMovesEveryLengthRoundARing(t *testing.T) {
	const longest = 70_001
	for _, ranks := range []int{1, 3} {
		onEveryWin(t, ranks, longest+3, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int64], local []int64) {
			ctx, next, previous := t.Context(), (c.Rank()+1)%ranks, (c.Rank()+ranks-1)%ranks
			for _, n := range []int{0, 1, 1017, 1018, 1019, 2049, 32_769, longest} {
				mine, got := ramp(n, int64(c.Rank()*n)), make([]int64, n)
				noError(t, errors.Join(w.Fence(ctx), w.Put(ctx, mine, next, 3), w.Fence(ctx)))
				wantElements(t, "put", local[3:3+n], ramp(n, int64(previous*n)))
				noError(t, w.Get(ctx, got, next, 3))
				wantElements(t, "get", got, mine)
				noError(t, errors.Join(w.Fence(ctx), w.Accumulate(ctx, mine, next, 3, mpi.BitXor)))
				noError(t, w.GetAccumulate(ctx, got, got, next, 3, mpi.Sum))
				wantElements(t, "fetched", got, make([]int64, n))
				noError(t, w.GetAccumulate(ctx, got, nil, next, 3, mpi.NoOp))
				wantElements(t, "loaded", got, mine)
			}
		})
	}
}

func TestWinRequestsCompleteInAnyOrder(t *testing.T) {
	const n, pieces = 1100, 70
	onEveryWin(t, 2, n*pieces, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int64], _ []int64) {
		ctx, peer, src, got := t.Context(), 1-c.Rank(), ramp(n*pieces, 7), make([]int64, n*pieces)
		each := func(start func(from, to int) mpi.Request) {
			var requests []mpi.Request
			for at := 0; at < len(src); at += n {
				requests = append(requests, start(at, at+1), start(at+1, at+n))
			}
			slices.Reverse(requests)
			noError(t, errors.Join(w.Flush(ctx, peer), mpi.WaitAll(ctx, requests, nil)))
		}
		noError(t, w.LockAll(ctx))
		each(func(from, to int) mpi.Request { return w.Iput(src[from:to], peer, from) })
		each(func(from, to int) mpi.Request { return w.Iaccumulate(src[from:to], peer, from, mpi.BitXor) })
		each(func(from, to int) mpi.Request {
			return w.IgetAccumulate(got[from:to], src[from:to], peer, from, mpi.Sum)
		})
		wantElements(t, "fetched", got, make([]int64, len(src)))
		each(func(from, to int) mpi.Request { return w.Iget(got[from:to], peer, from) })
		wantElements(t, "got", got, src)
		noError(t, w.UnlockAll(ctx))
	})
}

// randomSelection returns the same k of n elements as indices and as a pattern.
func randomSelection(random *rand.Rand, n, k int) ([]int, mpi.Pattern[int64]) {
	if random.IntN(2) == 0 {
		index := random.Perm(n)[:k]
		return index, mpi.IndexedPattern[int64](index)
	}
	index, stride := make([]int, k), 1+random.IntN(n/k)
	for i := range index {
		index[i] = i * stride
	}
	return index, mpi.StridedPattern[int64](k, 1, stride)
}

func TestWinPatternsAgreeWithASerialModel(t *testing.T) {
	const n = 12_000
	onEveryWin(t, 2, n+5, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int64], _ []int64) {
		ctx, random, peer := t.Context(), rand.New(rand.NewPCG(1, uint64(c.Rank()))), 1-c.Rank()
		model, all := make([]int64, n+5), make([]int64, n+5)
		noError(t, w.Lock(ctx, peer, true))
		for step := range 40 {
			k, off := 1+random.IntN(n/2)>>random.IntN(12), random.IntN(6)
			index, pattern := randomSelection(random, n, k)
			buf := ramp(2*k, int64(step))
			view := mpi.Strided(buf, k, 1, 2)
			switch step % 4 {
			case 0:
				noError(t, w.PutView(ctx, view, peer, off, pattern))
				for i, at := range index {
					model[off+at] = buf[2*i]
				}
			case 1:
				noError(t, w.AccumulateView(ctx, view, peer, off, pattern, mpi.Sum))
				for i, at := range index {
					model[off+at] += buf[2*i]
				}
			case 2:
				want := slices.Clone(buf)
				for i, at := range index {
					want[2*i] = model[off+at]
				}
				noError(t, w.GetView(ctx, view, peer, off, pattern))
				wantElements(t, "view", buf, want)
			case 3:
				old, err := w.FetchAndOp(ctx, 1, peer, index[0], mpi.Sum)
				if model[index[0]]++; err != nil || old != model[index[0]]-1 {
					t.Fatalf("fetched %d, %v", old, err)
				}
			}
			noError(t, errors.Join(w.Flush(ctx, peer), w.Get(ctx, all, peer, 0)))
			wantElements(t, fmt.Sprint("step ", step), all, model)
		}
		noError(t, w.Unlock(ctx, peer))
	})
}

func testAtomicity[T mpi.Number](t *testing.T) {
	const ranks, goroutines, rounds, n = 3, 2, 12, 1100
	onEveryWin(t, ranks, n, func(t testing.TB, c *mpi.Comm, w *mpi.Win[T], local []T) {
		ctx, ones := t.Context(), slices.Repeat([]T{1}, n)
		spot := func(round int) int { return round * 53 % n }
		noError(t, w.Fence(ctx))
		testkit.Each(t, make([]int, goroutines), func(int, int) (err error) {
			for round := range rounds {
				err = errors.Join(err, w.Accumulate(ctx, ones, 0, 0, mpi.Sum), second(w.FetchAndOp(ctx, 1, 0, spot(round), mpi.Sum)),
					w.Accumulate(ctx, ones[:1], 0, spot(round+1), mpi.Sum))
				for expected, old := T(0), T(1); old != expected && err == nil; {
					expected = old
					old, err = w.CompareAndSwap(ctx, expected, expected+1, 0, spot(round))
				}
			}
			return err
		})
		noError(t, w.Fence(ctx))
		want := make([]T, n)
		for i := 0; i < ranks*goroutines*rounds && c.Rank() == 0; i++ {
			for j := range want {
				want[j]++
			}
			want[spot(i%rounds)] += 2
			want[spot(i%rounds+1)]++
		}
		wantElements(t, "sums", local, want)
	})
}

func TestWinUpdatesAreAtomicWithOneAnother(t *testing.T) {
	t.Run("int64", testAtomicity[int64])
	t.Run("float32", testAtomicity[float32])
	t.Run("uint8", testAtomicity[uint8])
	t.Run("complex128", testAtomicity[complex128])
}

func TestWinFetchAndAddHandsOutEachNumberOnce(t *testing.T) {
	const ranks, each = 4, 200
	onEveryWin(t, ranks, 1, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int64], _ []int64) {
		ctx, mine, all := t.Context(), make([]int64, each), make([]int64, ranks*each)
		noError(t, w.LockAll(ctx))
		for i := range mine {
			mine[i] = valid[int64](t)(w.FetchAndOp(ctx, 1, 2, 0, mpi.Sum))
		}
		noError(t, errors.Join(w.UnlockAll(ctx), mpi.Allgather(ctx, c, all, mine)))
		slices.Sort(all)
		wantElements(t, "numbers", all, ramp(ranks*each, 0))
	})
}

func TestWinAccumulatesStructsInOrder(t *testing.T) {
	type loc = mpi.Loc[float32]
	onEveryWin(t, 3, 4, func(t testing.TB, c *mpi.Comm, w *mpi.Win[loc], local []loc) {
		ctx, me := t.Context(), c.Rank()
		noError(t, errors.Join(w.Fence(ctx), w.Accumulate(ctx, []loc{{float32(me % 2), me}}, 0, 3, mpi.MaxLoc)))
		for i := range 300 {
			noError(t, w.Accumulate(ctx, []loc{{float32(i), me}}, 0, me, mpi.Replace))
		}
		if last, err := w.FetchAndOp(ctx, loc{}, 0, me, mpi.NoOp); err != nil || last != (loc{299, me}) {
			t.Errorf("got %v, %v", last, err)
		}
		noError(t, w.Fence(ctx))
		if me == 0 {
			wantElements(t, "structs", local, []loc{{299, 0}, {299, 1}, {299, 2}, {1, 1}})
		}
	})
}

func TestWinExclusiveLocksKeepOutAllOthers(t *testing.T) {
	const ranks, rounds = 4, 40
	onEveryWin(t, ranks, 2, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int], local []int) {
		ctx, pair := t.Context(), make([]int, 2)
		for round := range 2 * rounds {
			writing := (round+c.Rank())%2 == 0
			noError(t, w.WithLock(ctx, 1, writing, func() error {
				if err := w.Get(ctx, pair, 1, 0); err != nil || pair[0] != pair[1] {
					return fmt.Errorf("saw %v, %w", pair, err)
				}
				if !writing {
					return nil
				}
				pair[0]++
				return errors.Join(w.Put(ctx, pair[:1], 1, 0), w.Flush(ctx, 1), w.Put(ctx, pair[:1], 1, 1))
			}))
		}
		noError(t, errors.Join(c.Barrier(ctx), w.LockAll(ctx), c.Barrier(ctx), w.UnlockAll(ctx))) // shared locks coexist
		if c.Rank() == 1 {
			wantElements(t, "counters", local, []int{ranks * rounds, ranks * rounds})
		}
	})
}

func TestWinPostAndStartInvolveOnlyTheirGroups(t *testing.T) {
	onEveryWin(t, 4, 3, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int], local []int) {
		ctx, me := t.Context(), c.Rank()
		for round := 1; round <= 20 && me < 3; round++ {
			noError(t, errors.Join(w.Post(0, 1, 2), w.Start(ctx, 2, 1, 0)))
			for target := range 3 {
				noError(t, w.Put(ctx, []int{round * (me + 1)}, target, me))
			}
			wantError(t, w.Put(ctx, []int{0}, 3, 0), mpi.ErrEpoch, "rank 3")
			if valid[bool](t)(w.Test()) {
				t.Fatal("the exposure ended before this rank completed")
			}
			noError(t, errors.Join(w.Complete(ctx), w.Wait(ctx)))
			wantElements(t, "received", local, []int{round, 2 * round, 3 * round})
		}
	})
}

func TestWinIsServedWhileItsTargetMakesNoCall(t *testing.T) {
	onBothPaths(t, func(t *testing.T) {
		var origin sync.WaitGroup
		origin.Add(1)
		mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
			ctx := t.Context()
			w, local := makeWin[int64](t, c, "user", 200_000)
			if c.Rank() == 0 {
				err := w.WithLock(ctx, 1, true, func() error { return w.Accumulate(ctx, ramp(len(local), 0), 1, 0, mpi.Sum) })
				origin.Done()
				noError(t, err)
			} else {
				origin.Wait()
				noError(t, w.Lock(ctx, 1, false))
				wantElements(t, "served", local, ramp(len(local), 0))
				noError(t, w.Unlock(ctx, 1))
			}
			noError(t, w.Free(ctx))
		})
	})
}

func TestSharedWinGivesEveryRanksElements(t *testing.T) {
	onBothPaths(t, func(t *testing.T) {
		mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
			w, local := makeWin[int64](t, c, "shared", 5*c.Rank())
			copy(local, ramp(10, int64(c.Rank())))
			noError(t, w.Fence(t.Context()))
			for rank := range 3 {
				wantElements(t, "shared", valid[[]int64](t)(w.Shared(rank)), ramp(w.Len(rank), int64(rank)))
			}
			wantError(t, second(w.Shared(3)), mpi.ErrRank)
			wantError(t, w.Attach(nil, 0), mpi.ErrFlavor)
			noError(t, w.Free(t.Context()))
		})
	})
}

func TestDynamicWinFollowsAttachAndDetach(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, peer, low, high := t.Context(), 1-c.Rank(), make([]int64, 4), make([]int64, 5000)
		w := valid[*mpi.Win[int64]](t)(mpi.NewDynamicWin[int64](ctx, c))
		noError(t, errors.Join(w.Attach(high, 14), w.Attach(low, 10)))
		wantError(t, w.Attach(low, 7), mpi.ErrRange, "overlap")
		noError(t, errors.Join(w.Fence(ctx), w.Put(ctx, ramp(4, 1), peer, 10), w.Put(ctx, ramp(5000, 5), peer, 14), w.Fence(ctx)))
		wantElements(t, "attached", append(low, high...), ramp(5004, 1))
		wantError(t, w.Get(ctx, make([]int64, 2), peer, 13), mpi.ErrRange) // the two are not one array
		noError(t, errors.Join(w.Fence(ctx), w.Detach(14), w.Fence(ctx)))
		wantError(t, w.Detach(14), mpi.ErrRange)
		for _, n := range []int{1, 5000} {
			wantError(t, errors.Join(w.Put(ctx, high[:n], peer, 14), w.Fence(ctx)), mpi.ErrRange)
			wantError(t, w.GetAccumulate(ctx, high[:n], high[:n], peer, 14, mpi.Sum), mpi.ErrRange)
		}
		noError(t, w.Free(ctx))
	})
}

func TestWinWorksAcrossHostsAndJobs(t *testing.T) {
	t.Setenv("METHANE_NETMOD", "tcp")
	ctx := testkit.Context(t)
	groups := connectJobs(t, testkit.Job(t, 2, nil), testkit.Job(t, 1, nil))
	merged := allDerive(t, append(groups[0], groups[1]...), func(ctx context.Context, _ int, c *mpi.Comm) (*mpi.Comm, error) {
		return c.Merge(ctx, false)
	})
	for _, comms := range [][]*mpi.Comm{merged, testkit.Cluster(t, []int{0, 0, 1}, nil)} {
		testkit.Each(t, comms, func(_ int, c *mpi.Comm) error {
			w, err := mpi.AllocWin[int](ctx, c, 1)
			err = errors.Join(err, w.Fence(ctx))
			for rank := range c.Size() {
				err = errors.Join(err, w.Accumulate(ctx, []int{1 << c.Rank()}, rank, 0, mpi.Sum))
			}
			if err = errors.Join(err, w.Fence(ctx)); err == nil && w.Local()[0] != 7 {
				err = fmt.Errorf("the sum is %d", w.Local()[0])
			}
			return errors.Join(err, w.Free(ctx))
		})
	}
}

func TestHotWinCallsDoNotAllocate(t *testing.T) {
	t.Setenv("METHANE_SHM", "1")
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx, buf := t.Context(), make([]float64, 512)
		w, _ := makeWin[float64](t, c, "allocated", 1024)
		view, pattern := mpi.Slice(buf), mpi.StridedPattern[float64](512, 1, 2)
		allocations := testing.AllocsPerRun(100, func() {
			noError(t, errors.Join(
				w.Lock(ctx, 0, true), w.Put(ctx, buf, 0, 0), w.Get(ctx, buf, 0, 0), w.Accumulate(ctx, buf, 0, 0, mpi.Sum),
				w.PutView(ctx, view, 0, 0, pattern), w.AccumulateView(ctx, view, 0, 0, pattern, mpi.Max),
				second(w.FetchAndOp(ctx, 1, 0, 9, mpi.Sum)), second(w.CompareAndSwap(ctx, 1, 2, 0, 9)),
				w.Flush(ctx, 0), w.Unlock(ctx, 0), w.Fence(ctx),
			))
		})
		if allocations != 0 {
			t.Errorf("%v allocations", allocations)
		}
		noError(t, w.Free(ctx))
	})
}

// Both ranks are in this process, so the count covers the target as well as the origin.
func TestAccessesToAnotherRankDoNotAllocate(t *testing.T) {
	if testkit.Race {
		t.Skip("the race detector makes pools drop what they hold")
	}
	t.Setenv("METHANE_SHM", "1")
	for _, flavor := range []string{"allocated", "user", "dynamic"} {
		mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
			ctx, buf, got := t.Context(), make([]float64, 16), make([]float64, 16)
			w, _ := makeWin[float64](t, c, flavor, 16)
			if c.Rank() == 0 {
				allocations := testing.AllocsPerRun(200, func() {
					noError(t, w.LockAll(ctx))
					for range 8 { // the later ones go as messages
						request := w.Iget(got, 1, 0)
						noError(t, second(request.Wait(ctx)))
					}
					noError(t, errors.Join(
						w.Put(ctx, buf, 1, 0), w.Flush(ctx, 1), w.Get(ctx, got, 1, 0), w.Accumulate(ctx, buf, 1, 0, mpi.Sum),
						w.GetAccumulate(ctx, got, buf, 1, 0, mpi.Max), second(w.FetchAndOp(ctx, 1, 1, 9, mpi.Sum)),
						second(w.CompareAndSwap(ctx, 1, 2, 1, 9)), w.FlushAll(ctx), w.UnlockAll(ctx),
					))
				})
				if allocations != 0 {
					t.Errorf("%v allocations on a window that is %s", allocations, flavor)
				}
			}
			noError(t, w.Free(ctx))
		})
	}
}

func TestWinLockAllAndExclusiveLocksNeitherOverlapNorDeadlock(t *testing.T) {
	onEveryWin(t, 4, 1, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int64], _ []int64) {
		ctx, got := t.Context(), []int64{0}
		for turn := range 10 * testkit.Repeats(100) {
			target := (c.Rank() + turn) % 4
			if c.Rank()%2 == 1 {
				noError(t, w.WithLock(ctx, target, true, func() error {
					return errors.Join(w.Put(ctx, []int64{1}, target, 0), w.Flush(ctx, target), w.Put(ctx, []int64{0}, target, 0))
				}))
				continue
			}
			noError(t, w.LockAll(ctx))
			for target := range 4 {
				noError(t, w.Get(ctx, got, target, 0))
				wantElements(t, "a part under a shared lock", got, []int64{0})
			}
			noError(t, w.UnlockAll(ctx))
		}
	})
}

// A write that follows a lone one asks for its own reply, which must not pass for that of a later one.
func TestWinFlushCompletesAnyNumberOfWrites(t *testing.T) {
	const long = 10_000
	onEveryWin(t, 2, long, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int64], local []int64) {
		ctx, peer, total := t.Context(), 1-c.Rank(), int64(0)
		noError(t, w.LockAll(ctx))
		for _, lengths := range [][]int{{1}, {1}, {1, 1}, {1}, {}, {1}, {long}, {1, long}, {1}, {2}} {
			for _, n := range lengths {
				noError(t, w.Accumulate(ctx, slices.Repeat([]int64{1}, n), peer, 0, mpi.Sum))
				total++
			}
			noError(t, errors.Join(w.Flush(ctx, peer), c.Barrier(ctx)))
			w.Sync()
			wantElements(t, "the flushed sum", local[:1], []int64{total})
			noError(t, c.Barrier(ctx))
		}
		noError(t, w.UnlockAll(ctx))
	})
}

func TestViewsMoveWithoutBlockingAndShowAfterSync(t *testing.T) {
	onEveryWin(t, 2, 8, func(t testing.TB, c *mpi.Comm, w *mpi.Win[int64], local []int64) {
		ctx, peer, odd := t.Context(), 1-c.Rank(), mpi.StridedPattern[int64](4, 1, 2)
		noError(t, w.LockAll(ctx))
		put := w.IputView(mpi.Slice(ramp(4, 10)), peer, 1, odd)
		noError(t, errors.Join(second(put.Wait(ctx)), w.Flush(ctx, peer), c.Barrier(ctx)))
		w.Sync()
		wantElements(t, "window", local, []int64{0, 10, 0, 11, 0, 12, 0, 13})

		got := make([]int64, 7)
		get := w.IgetView(mpi.Strided(got, 4, 1, 2), peer, 1, odd)
		noError(t, errors.Join(second(get.Wait(ctx)), w.UnlockAll(ctx)))
		wantElements(t, "view", got, []int64{10, 0, 11, 0, 12, 0, 13})
	})
}
