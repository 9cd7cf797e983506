package mpi_test

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// Package coll tests each algorithm. These tests are about the typed calls.

func wantPrinted(t testing.TB, name string, err error, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); err != nil || text != want {
		t.Errorf("%s: got %s, %v; want %s", name, text, err, want)
	}
}

func TestEachCollectiveWorksBlockingAndNonblocking(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, me := t.Context(), c.Rank()
		src, dst := []int{10 * me, 10*me + 1, 10*me + 2}, make([]int, 3)
		one, few, mine := dst[:1], dst[:me], src[:me]
		dsts, srcs := [][]int{nil, dst[:1], dst[1:]}, [][]int{nil, src[:1], src[1:]}
		same := func(want string) [3]string { return [3]string{want, want, want} }
		const blank = "[0 0 0]"
		for _, test := range []struct {
			name  string
			block func() error
			start func() mpi.Request
			want  [3]string
		}{
			{"barrier", func() error { return c.Barrier(ctx) }, c.Ibarrier, same(blank)},
			{"bcast", func() error { copy(dst, src); return mpi.Bcast(ctx, c, dst, 1) },
				func() mpi.Request { copy(dst, src); return mpi.Ibcast(c, dst, 1) }, same("[10 11 12]")},
			{"reduce", func() error { return mpi.Reduce(ctx, c, dst, src, mpi.Sum, 1) },
				func() mpi.Request { return mpi.Ireduce(c, dst, src, mpi.Sum, 1) }, [3]string{blank, "[30 33 36]", blank}},
			{"allreduce", func() error { return mpi.Allreduce(ctx, c, dst, src, mpi.Max) },
				func() mpi.Request { return mpi.Iallreduce(c, dst, src, mpi.Max) }, same("[20 21 22]")},
			{"scan", func() error { return mpi.Scan(ctx, c, dst, src, mpi.Sum) },
				func() mpi.Request { return mpi.Iscan(c, dst, src, mpi.Sum) }, [3]string{"[0 1 2]", "[10 12 14]", "[30 33 36]"}},
			{"exscan", func() error { return mpi.Exscan(ctx, c, dst, src, mpi.Sum) },
				func() mpi.Request { return mpi.Iexscan(c, dst, src, mpi.Sum) }, [3]string{blank, "[0 1 2]", "[10 12 14]"}},
			{"reduce-scatter", func() error { return mpi.ReduceScatter(ctx, c, one, src, mpi.Sum) },
				func() mpi.Request { return mpi.IreduceScatter(c, one, src, mpi.Sum) }, [3]string{"[30 0 0]", "[33 0 0]", "[36 0 0]"}},
			{"reduce-scatterv", func() error { return mpi.ReduceScatterv(ctx, c, few, src, mpi.Sum) },
				func() mpi.Request { return mpi.IreduceScatterv(c, few, src, mpi.Sum) }, [3]string{blank, "[30 0 0]", "[33 36 0]"}},
			{"gather", func() error { return mpi.Gather(ctx, c, dst, src[:1], 2) },
				func() mpi.Request { return mpi.Igather(c, dst, src[:1], 2) }, [3]string{blank, blank, "[0 10 20]"}},
			{"scatter", func() error { return mpi.Scatter(ctx, c, one, src, 2) },
				func() mpi.Request { return mpi.Iscatter(c, one, src, 2) }, [3]string{"[20 0 0]", "[21 0 0]", "[22 0 0]"}},
			{"allgather", func() error { return mpi.Allgather(ctx, c, dst, src[2:]) },
				func() mpi.Request { return mpi.Iallgather(c, dst, src[2:]) }, same("[2 12 22]")},
			{"alltoall", func() error { return mpi.Alltoall(ctx, c, dst, src) },
				func() mpi.Request { return mpi.Ialltoall(c, dst, src) }, [3]string{"[0 10 20]", "[1 11 21]", "[2 12 22]"}},
			{"gatherv", func() error { return mpi.GathervInto(ctx, c, dsts, mine, 0) },
				func() mpi.Request { return mpi.IgathervInto(c, dsts, mine, 0) }, [3]string{"[10 20 21]", blank, blank}},
			{"scatterv", func() error { return mpi.ScattervInto(ctx, c, few, srcs, 1) },
				func() mpi.Request { return mpi.IscattervInto(c, few, srcs, 1) }, [3]string{blank, "[10 0 0]", "[11 12 0]"}},
			{"allgatherv", func() error { return mpi.AllgathervInto(ctx, c, dsts, mine) },
				func() mpi.Request { return mpi.IallgathervInto(c, dsts, mine) }, same("[10 20 21]")},
			{"alltoallv", func() error { return mpi.AlltoallvInto(ctx, c, dsts, [][]int{mine, mine, mine}) },
				func() mpi.Request { return mpi.IalltoallvInto(c, dsts, [][]int{mine, mine, mine}) }, same("[10 20 21]")},
		} {
			clear(dst)
			wantPrinted(t, test.name, test.block(), dst, test.want[me])
			clear(dst)
			request := test.start()
			wantPrinted(t, "nonblocking "+test.name, second(request.Wait(ctx)), dst, test.want[me])
		}
	})
}

func TestVariedCollectivesLearnTheirCountsAndReuseStorage(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, me := t.Context(), c.Rank()
		mine, parts := slices.Repeat([]int16{int16(me)}, me), mpi.Parts[int16]{Data: make([]int16, 9)}
		storage := &parts.Data[0]
		listed := func(err error) (list [][]int16) {
			noError(t, err)
			for _, part := range parts.All() {
				list = append(list, part)
			}
			return list
		}
		if me == 1 {
			wantPrinted(t, "gatherv", nil, listed(mpi.Gatherv(ctx, c, &parts, mine, 1)), "[[] [1] [2 2]]")
		} else {
			noError(t, mpi.Gatherv(ctx, c, nil, mine, 1))
		}
		wantPrinted(t, "allgatherv", nil, listed(mpi.Allgatherv(ctx, c, &parts, mine)), "[[] [1] [2 2]]")
		wantPrinted(t, "alltoallv", nil, listed(mpi.Alltoallv(ctx, c, &parts, [][]int16{mine, nil, {7}})), [...]string{"[[] [1] [2 2]]", "[[] [] []]", "[[7] [7] [7]]"}[me])
		if parts.Len() != 3 || parts.Part(3) != nil || parts.Part(-1) != nil || &parts.Data[:1][0] != storage {
			t.Errorf("got %+v", parts)
		}
		got, err := mpi.Scatterv(ctx, c, []int16{9}, [][]int16{{1, 2}, nil, {3}}, 2)
		wantPrinted(t, "scatterv", err, got, [...]string{"[1 2]", "[]", "[3]"}[me])
	})
}

func wantReduced[T any](t testing.TB, c *mpi.Comm, op mpi.Op[T], want string, values ...T) {
	t.Helper()
	got, err := mpi.AllreduceValue(t.Context(), c, values[c.Rank()], op)
	wantPrinted(t, fmt.Sprint(values), err, got, want)
}

func TestEveryReductionCombinesValues(t *testing.T) {
	type celsius float32
	type span struct{ First, Last uint8 }
	join := mpi.NewOp(func(acc, in []span) {
		for i := range acc {
			acc[i].Last = in[i].Last
		}
	}, false)
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		wantReduced(t, c, mpi.Sum, "(6+1i)", 1, 2+1i, 3)
		wantReduced(t, c, mpi.Prod[int8], "-128", 8, 8, 2)
		wantReduced(t, c, mpi.Max, "NaN", 1, math.NaN(), 3)
		wantReduced(t, c, mpi.Min[celsius], "-4", 1, -4, 3)
		wantReduced(t, c, mpi.BitAnd, "4", 7, 12, 5)
		wantReduced(t, c, mpi.BitOr, "15", 7, 12, 5)
		wantReduced(t, c, mpi.BitXor, "14", 7, 12, 5)
		wantReduced(t, c, mpi.And, "1", 7, 8, 5)
		wantReduced(t, c, mpi.Or, "true", false, true, false)
		wantReduced(t, c, mpi.Xor, "false", true, true, false)
		locs := []mpi.Loc[float64]{{Value: 2, Index: 5}, {Value: 1, Index: 4}, {Value: 2, Index: 3}}
		wantReduced(t, c, mpi.MinLoc, "{1 4}", locs...)
		wantReduced(t, c, mpi.MaxLoc, "{2 3}", locs...)
		wantReduced(t, c, join, "{1 6}", span{1, 2}, span{3, 4}, span{5, 6})
		wantReduced(t, c, mpi.NewOp(func(_, _ []struct{}) {}, true), "{}", make([]struct{}, 3)...)

		ctx, me := t.Context(), c.Rank()
		got, err := mpi.ScanValue(ctx, c, me+2, mpi.Prod)
		wantPrinted(t, "scan", err, got, [...]string{"2", "6", "24"}[me])
		got, err = mpi.ExscanValue(ctx, c, me+2, mpi.Sum)
		wantPrinted(t, "exscan", err, got, [...]string{"0", "2", "5"}[me])
		got, err = mpi.BcastValue(ctx, c, me+2, 1)
		wantPrinted(t, "bcast", err, got, "3")
	})
}

func TestCollectivesRunInTheOrderInWhichTheyWereStarted(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, value, reqs := t.Context(), []int{1}, make([]mpi.Request, 6)
		for want := 1; want < 1e12; {
			for i := range reqs {
				reqs[i], want = mpi.Iallreduce(c, value, value, mpi.Sum), 3*want
			}
			if err := mpi.Allreduce(ctx, c, value, value, mpi.Max); err != nil || value[0] != want {
				t.Fatalf("got %d, %v; want %d", value[0], err, want)
			}
			noError(t, mpi.WaitAll(ctx, reqs, nil))
		}
	})
}

func TestPersistentCollectivesPairUpWhateverTheOrderOfTheirStarts(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, values, reqs := t.Context(), make([]int, 3), make([]mpi.Request, 3)
		sums := []mpi.Collective{
			mpi.AllreduceInit(c, values[:1], values[:1], mpi.Sum),
			mpi.AllreduceInit(c, values[1:2], values[1:2], mpi.Sum),
		}
		for round := range 20 { // past the making of shared buffers
			copy(values, []int{1, 10, 100})
			for turn := range 3 {
				if i := (turn + round + c.Rank()) % 3; i < len(sums) {
					reqs[i] = sums[i].Start()
				} else {
					reqs[i] = mpi.Iallreduce(c, values[2:], values[2:], mpi.Sum)
				}
			}
			wantPrinted(t, "sums", mpi.WaitAll(ctx, reqs, nil), values, "[3 30 300]")
		}
		reqs[0], reqs[1] = sums[0].Start(), sums[0].Start()
		sums[0].Close()
		wantPrinted(t, "in flight at the close", mpi.WaitAll(ctx, reqs, nil), values, "[27 30 300]")
		sums[1].Close()
		wantError(t, second(new(sums[1].Start()).Wait(ctx)), mpi.ErrClosed)

		ownRoot := mpi.BcastInit(c, values, c.Rank())
		wantError(t, second(new(ownRoot.Start()).Wait(ctx)), mpi.ErrMismatch, "root 2")
		noError(t, c.Barrier(ctx))
	})
}

func TestStartingACollectiveWaitsForNoOtherProgram(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, me := t.Context(), c.Rank()
		for late := range 2 * c.Size() {
			// The late rank starts only when the others have started more than there are flag slots.
			late, all, reqs := late%c.Size(), make([]int, 60*4), make([]mpi.Request, 60)
			for rank := 0; me == late && rank < 2; rank++ {
				noError(t, second(mpi.Recv[int](ctx, c, nil, mpi.AnySource, 0)))
			}
			for i := range reqs {
				row := all[4*i:][:4]
				switch i / 20 {
				case 0:
					row[0] = me
					reqs[i] = mpi.Ibcast(c, row[:1], 1)
				case 1:
					row[3] = me + 1
					reqs[i] = mpi.Igather(c, row[:3], row[3:], 0)
				default:
					row[0] = me
					reqs[i] = mpi.Iallreduce(c, row, row, mpi.Sum)
				}
			}
			if me != late {
				noError(t, mpi.Send[int](ctx, c, nil, late, 0))
			}
			noError(t, mpi.WaitAll(ctx, reqs, nil))
			if all[4*19] != 1 || me == 0 && all[4*39+2] != 3 || all[4*59] != 3 {
				t.Errorf("got %v", all)
			}
		}
	})
}

func TestClosingACommunicatorLetsItsCollectivesEnd(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, world *mpi.Comm) {
		for _, n := range []int{1, 50_000} {
			freshAndBusy(t, world, func(c *mpi.Comm) {
				ctx, a, b := t.Context(), slices.Repeat([]int{1}, n), slices.Repeat([]int{2}, n)
				sum := mpi.AllreduceInit(c, b, b, mpi.Sum)
				if c.Rank() == 0 { // so that the others close with theirs in flight
					noError(t, world.Barrier(ctx))
				}
				reqs := []mpi.Request{mpi.Iallreduce(c, a, a, mpi.Sum), sum.Start(), c.Ibarrier()}
				noError(t, c.Close())
				if c.Rank() != 0 {
					noError(t, world.Barrier(ctx))
				}
				wantError(t, second(new(c.Ibarrier()).Wait(ctx)), mpi.ErrClosed)
				wantError(t, second(new(sum.Start()).Wait(ctx)), mpi.ErrClosed)
				wantPrinted(t, "sums", mpi.WaitAll(ctx, reqs, nil), []int{a[n-1], b[n-1]}, "[3 6]")
				sum.Close()
			})
		}
	})
}

func TestCollectivesCrossAnIntercommunicator(t *testing.T) {
	mpitest.Run(t, 5, func(t testing.TB, world *mpi.Comm) {
		ctx, side := t.Context(), world.Rank()%2
		group, err := world.Split(ctx, side, 0)
		noError(t, err)
		c, err := group.Intercomm(ctx, 0, world, 1-side, 0)
		noError(t, err)
		sum, err := mpi.AllreduceValue(ctx, c, world.Rank(), mpi.Sum)
		wantPrinted(t, "allreduce", err, sum, [...]string{"4", "6"}[side])
		got, err := mpi.BcastValue(ctx, c, world.Rank(), [...]int{1, mpi.ProcNull, 1, mpi.Root, 1}[world.Rank()])
		wantPrinted(t, "bcast", err, got, [...]string{"3", "1", "3", "3", "3"}[world.Rank()])
		dst := make([]int, 2+side)
		wantPrinted(t, "reduce-scatter", mpi.ReduceScatter(ctx, c, dst, countInts(6), mpi.Sum), dst,
			[...]string{"[0 2]", "[0 3 6]", "[4 6]", "[9 12 15]", "[8 10]"}[world.Rank()])
	})
}

func TestCollectivesSpanHosts(t *testing.T) {
	ctx := testkit.Context(t)
	testkit.Each(t, testkit.Cluster(t, []int{0, 1, 0, 0, 1}, nil), func(me int, c *mpi.Comm) error {
		for round := range 12 {
			n := 1 + round%2*10_000
			sum, all := countInts(n), make([]int, 5)
			if err := errors.Join(mpi.Allreduce(ctx, c, sum, sum, mpi.Sum), mpi.Allgather(ctx, c, all, []int{me}), c.Barrier(ctx)); err != nil {
				return err
			}
			wantPrinted(t, "sum and ranks", nil, append(all, sum[n-1]), fmt.Sprint(append(countInts(5), 5*(n-1))))
		}
		return nil
	})
}

func countInts(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

func TestHotCollectivesAllocateNothing(t *testing.T) { mpitest.Exec(t, 3, expectNoAllocations) }

func TestCountedCollectivesAllocateNothingAndHideTheirMessages(t *testing.T) {
	inner := regexp.MustCompile(`(?i)send|recv|probe|wait(all|any)?"`)
	mpitest.Exec(t, 3, func(t testing.TB, c *mpi.Comm) {
		var records strings.Builder
		stop, err := trace.Start("{}", av.Name{}, func(batch string) { records.WriteString(batch) })
		noError(t, err)
		expectNoAllocations(t, c)
		stop()
		if text := records.String(); inner.MatchString(text) || !strings.Contains(text, "alltoallv") {
			t.Errorf("the records are %s", text)
		}
	})
}

func expectNoAllocations(t testing.TB, c *mpi.Comm) {
	ctx := testkit.Context(t)
	for _, n := range []int{1, 5000} {
		one, other, all, more := make([]int, n), make([]int, n), make([]int, 3*n), make([]int, 3*n)
		var parts mpi.Parts[int]
		lists := [][]int{one, one, one}
		for i, call := range []func() error{
			func() error { return c.Barrier(ctx) },
			func() error { return mpi.Bcast(ctx, c, one, 1) },
			func() error { return second(mpi.BcastValue(ctx, c, n, 1)) },
			func() error { return mpi.Reduce(ctx, c, other, one, mpi.Sum, 1) },
			func() error { return mpi.Allreduce(ctx, c, one, one, mpi.Sum) },
			func() error { return second(mpi.AllreduceValue(ctx, c, n, mpi.Max)) },
			func() error { return mpi.Scan(ctx, c, other, one, mpi.Sum) },
			func() error { return mpi.ReduceScatter(ctx, c, one, all, mpi.Sum) },
			func() error { return mpi.Gather(ctx, c, all, one, 1) },
			func() error { return mpi.Scatter(ctx, c, one, all, 1) },
			func() error { return mpi.Allgather(ctx, c, all, one) },
			func() error { return mpi.Alltoall(ctx, c, all, more) },
			func() error { return mpi.Allgatherv(ctx, c, &parts, one) },
			func() error { return mpi.Alltoallv(ctx, c, &parts, lists) },
		} {
			round := func() {
				noError(t, call())
				noError(t, c.Barrier(ctx)) // a rank that ran ahead would cost the others room for its messages
			}
			for range 4 {
				round()
			}
			// What a call allocates shows in every sample. The timers of a long wait do not.
			allocs := math.Inf(1)
			for range 8 {
				allocs = min(allocs, testing.AllocsPerRun(1, round))
			}
			// The race detector makes pools lose a quarter of what they are given.
			if allocs != 0 && (!testkit.Race || allocs > 8) {
				t.Errorf("call %d: %v allocations with %d elements", i, allocs, n)
			}
		}
	}
}

func TestCollectiveTotalsPassFourGibibytes(t *testing.T) {
	if testing.Short() || testkit.Race {
		t.Skip("it touches 6 GiB")
	}
	const half = 1<<31 + 4096
	mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, me, all := t.Context(), c.Rank(), make([]byte, 2*half)
		mine := all[me*half:][:half]
		mine[0], mine[half-1] = byte(1+me), byte(3+me)
		marks := func() []byte { return []byte{all[0], all[half-1], all[half], all[2*half-1]} }
		noError(t, mpi.Gather(ctx, c, all, mine, 0))
		wantPrinted(t, "gather", nil, marks(), [...]string{"[1 3 2 4]", "[0 0 2 4]"}[me])
		noError(t, mpi.Reduce(ctx, c, all, all, mpi.Sum, 0))
		wantPrinted(t, "reduce", nil, marks(), [...]string{"[1 3 4 8]", "[0 0 2 4]"}[me])
		noError(t, mpi.Scatter(ctx, c, mine, all, 0))
		wantPrinted(t, "scatter", nil, marks(), [...]string{"[1 3 4 8]", "[0 0 4 8]"}[me])
	})
}
