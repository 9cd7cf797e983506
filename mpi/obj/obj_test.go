package obj_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/mpi/obj"
)

type parcel struct {
	Text  string
	Notes map[string]any
}

func parcelOf(rank, size int) parcel {
	return parcel{strings.Repeat("p", size), map[string]any{"rank": rank}}
}

func expect[T any](t testing.TB, name string, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s: got %.100s, %v; want %.100s", name, fmt.Sprint(got), err, fmt.Sprint(want))
		}
	}
}

func value[T any](v T, _ mpi.Status, err error) (T, error) { return v, err }

func TestValuesOfAnySizeCrossInOrder(t *testing.T) {
	sizes := []int{3 << 20, 0, 9000}
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx, me, next, prev := t.Context(), c.Rank(), (c.Rank()+1)%3, (c.Rank()+2)%3
		var futures []*obj.Future[parcel]
		var sends []mpi.Request
		for _, size := range sizes {
			expect(t, "sendrecv", parcelOf(prev, size))(value(obj.Sendrecv(ctx, c, parcelOf(me, size), next, prev, 0)))
			futures = append(futures, obj.Irecv[parcel](c, mpi.AnySource, 1))
			sends = append(sends, obj.Isend(c, parcelOf(me, size), next, 2))
		}
		for i, size := range sizes {
			if err := obj.Ssend(ctx, c, parcelOf(me, size), next, 1); err != nil {
				t.Fatal(err)
			}
			expect(t, "recv", parcelOf(prev, size))(value(obj.Recv[parcel](ctx, c, prev, 2)))
			<-futures[i].Done()
			if _, st, done, _ := futures[i].Test(); !done || st.Source != prev || st.Count != 1 {
				t.Errorf("got %+v, %v", st, done)
			}
			expect(t, "irecv", parcelOf(prev, size))(value(futures[i].Wait(ctx)))
		}
		if err := mpi.WaitAll(ctx, sends, nil); err != nil {
			t.Error(err)
		}
		expect(t, "null", parcel{})(value(obj.Sendrecv(ctx, c, parcel{}, mpi.ProcNull, mpi.ProcNull, 0)))
	})
}

func TestFailuresLeaveNothingBehind(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		want := func(class, err error) {
			t.Helper()
			if !errors.Is(err, class) {
				t.Errorf("got %v, want %v", err, class)
			}
		}
		want(mpi.ErrType, obj.Send(ctx, c, func() {}, 0, 0))
		want(mpi.ErrType, mpi.WaitAll(ctx, []mpi.Request{obj.Isend(c, func() {}, 0, 0)}, nil))
		want(mpi.ErrArg, obj.Send(ctx, nil, "", 0, 0))
		want(nil, obj.Send(ctx, c, "text", 0, 0))
		_, _, err := obj.Recv[parcel](ctx, c, 0, 0)
		want(mpi.ErrType, err)
		_, _, err = obj.Sendrecv(ctx, c, "", 1, 0, 0)
		want(mpi.ErrRank, err)
		ending, cancel := context.WithCancel(ctx)
		go cancel()
		_, _, err = obj.Sendrecv(ending, c, "", mpi.ProcNull, 0, 0)
		want(context.Canceled, err)
		want(nil, c.Barrier(ctx))
	})
}

func join(a, b []string) []string { return append(a, b...) }

func TestCollectivesAgreeWithSerialAnswers(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			ctx, me := t.Context(), c.Rank()
			for _, size := range []int{1, 200, 20000} {
				word := func(from, to int) string { return strings.Repeat(fmt.Sprint(from, to), size+from) }
				var sent, got, firsts []string
				for rank := range ranks {
					sent, got, firsts = append(sent, word(me, rank)), append(got, word(rank, me)), append(firsts, word(rank, 0))
				}
				for root := range ranks {
					var atRoot []string
					if me == root {
						atRoot = firsts
					}
					expect(t, "bcast", firsts[root])(obj.Bcast(ctx, c, sent[0], root))
					expect(t, "scatter", got[root])(obj.Scatter(ctx, c, sent, root))
					expect(t, "gather", atRoot)(obj.Gather(ctx, c, sent[0], root))
					expect(t, "reduce", atRoot)(obj.Reduce(ctx, c, sent[:1], join, root))
				}
				expect(t, "allgather", firsts)(obj.Allgather(ctx, c, sent[0]))
				expect(t, "alltoall", got)(obj.Alltoall(ctx, c, sent))
				expect(t, "allreduce", firsts)(obj.Allreduce(ctx, c, sent[:1], join))
				expect(t, "scan", firsts[:me+1])(obj.Scan(ctx, c, sent[:1], join))
				expect(t, "exscan", append([]string(nil), firsts[:me]...))(obj.Exscan(ctx, c, sent[:1], join))
			}
		})
	}
}

func TestCollectivesBetweenTwoGroups(t *testing.T) {
	mpitest.Run(t, 5, func(t testing.TB, c *mpi.Comm) {
		ctx, side := t.Context(), c.Rank()%2
		half, err := c.Split(ctx, side, 0)
		if err != nil {
			t.Fatal(err)
		}
		inter, err := half.Intercomm(ctx, 0, c, 1-side, 0)
		if err != nil {
			t.Fatal(err)
		}
		me, root, long := fmt.Sprint(c.Rank()), []int{mpi.Root, 0, mpi.ProcNull, 0, mpi.ProcNull}[c.Rank()], strings.Repeat("x", 999)
		expect(t, "bcast", long+[]string{me, "0"}[side])(obj.Bcast(ctx, inter, long+me, root))
		expect(t, "scatter", []string{"", "a", "", "b", ""}[c.Rank()])(obj.Scatter(ctx, inter, []string{"a", "b"}, root))
		expect(t, "gather", map[int][]string{0: {"1", "3"}}[c.Rank()])(obj.Gather(ctx, inter, me, root))
		expect(t, "allreduce", [][]string{{"1", "3"}, {"0", "2", "4"}}[side])(obj.Allreduce(ctx, inter, []string{me}, join))
	})
}

func TestAValueThatCannotBeEncodedFailsTheCollectiveEverywhere(t *testing.T) {
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		var v any = "fine"
		want := mpi.ErrRevoked
		if c.Rank() == 1 {
			v, want = make(chan int), mpi.ErrType
		}
		if _, err := obj.Allgather(t.Context(), c, v); !errors.Is(err, want) || !strings.Contains(err.Error(), "chan int") {
			t.Errorf("got %v", err)
		}
	})
}

func TestNoRankDoesMoreThanItsShareOfAReduction(t *testing.T) {
	const ranks, steps = 11, 4
	mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
		ctx, all, calls := t.Context(), strings.Split("abcdefghijk", ""), 0
		spoil := func(a, b []string) []string {
			calls++
			defer clear(b)
			return append(a, b...)
		}
		mine := []string{all[c.Rank()]}
		expect(t, "allreduce", all)(obj.Allreduce(ctx, c, mine, spoil))
		expect(t, "scan", all[:c.Rank()+1])(obj.Scan(ctx, c, mine, spoil))
		if calls > 2*steps {
			t.Errorf("the operation ran %d times", calls)
		}
	})
}

func TestACancelledFutureLeavesItsMessage(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		ctx, future := t.Context(), obj.Irecv[string](c, 0, 0)
		if !future.Cancel() {
			t.Fatal("a receive with no message could not be cancelled")
		}
		if _, _, err := future.Wait(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want a cancellation", err)
		}
		expect(t, "sendrecv", "late")(value(obj.Sendrecv(ctx, c, "late", 0, 0, 0)))
	})
}
