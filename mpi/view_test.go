package mpi_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func countTo(n int) []int32 {
	s := make([]int32, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}

func TestViewsSelectTheirElementsOnBothSides(t *testing.T) {
	var everyThird []int32
	for i := range int32(50000) {
		everyThird = append(everyThird, 3*i)
	}
	cases := []struct {
		view func([]int32) mpi.View
		want []int32
	}{
		{func(s []int32) mpi.View { return mpi.Slice(s[2:4]) }, []int32{2, 3}},
		{func(s []int32) mpi.View { return mpi.Strided(s[1:], 3, 2, 5) }, []int32{1, 2, 6, 7, 11, 12}},
		{func(s []int32) mpi.View { return mpi.Strided(s, 0, 2, 5) }, nil},
		{func(s []int32) mpi.View { return mpi.Strided(s, 50000, 1, 3) }, everyThird},
		{func(s []int32) mpi.View { return mpi.Subarray(s, []int{4, 10}, []int{1, 8}, []int{2, 2}) }, []int32{18, 19, 28, 29}},
		{func(s []int32) mpi.View { return mpi.Indexed(s, []int{9, 4, 5, 1}) }, []int32{9, 4, 5, 1}},
	}
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, other, all := t.Context(), 1-c.Rank(), countTo(150000)
		for i, tc := range cases {
			packed := make([]int32, tc.view(all).Len())
			if _, err := c.SendrecvView(ctx, tc.view(all), other, mpi.Slice(packed), other, 0); err != nil || !slices.Equal(packed, tc.want) {
				t.Fatalf("case %d: sending gave %d wrong elements, %v", i, len(packed), err)
			}
			spread, want := make([]int32, len(all)), make([]int32, len(all))
			for _, at := range tc.want {
				want[at] = at
			}
			reqs := []mpi.Request{c.IrecvView(tc.view(spread), other, 1), c.IssendView(mpi.Slice(packed), other, 1)}
			if err := mpi.WaitAll(ctx, reqs, nil); err != nil || !slices.Equal(spread, want) {
				t.Fatalf("case %d: receiving stored the wrong elements, %v", i, err)
			}
			clear(spread)
			if err := mpi.Copy(tc.view(spread), tc.view(all)); err != nil || !slices.Equal(spread, want) {
				t.Fatalf("case %d: copying stored the wrong elements, %v", i, err)
			}
		}
	})
}

func TestViewIsReplacedInPlace(t *testing.T) {
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		buf := slices.Repeat([]int{c.Rank()}, 100000)
		even := mpi.Strided(buf, len(buf)/2, 1, 2)
		if _, err := c.SendrecvView(t.Context(), even, 1-c.Rank(), even, 1-c.Rank(), 0); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(buf, slices.Repeat([]int{1 - c.Rank(), c.Rank()}, len(buf)/2)) {
			t.Error("the ranks did not swap their even elements")
		}
	})
}

func TestViewWithRepeatsCanOnlyBeSent(t *testing.T) {
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		twice, got := mpi.Strided(countTo(4), 3, 2, 1), make([]int32, 6)
		if err := c.SendView(t.Context(), twice, 0, 0); err != nil {
			t.Fatal(err)
		}
		if _, err := c.RecvView(t.Context(), twice, 0, 0); !errors.Is(err, mpi.ErrArg) {
			t.Errorf("receiving gave %v", err)
		}
		if _, err := c.RecvView(t.Context(), mpi.Slice(got), 0, 0); err != nil || !slices.Equal(got, []int32{0, 1, 1, 2, 2, 3}) {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestBadViewsAreErrors(t *testing.T) {
	buf := countTo(10)
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		for i, tc := range []struct {
			view mpi.View
			want mpi.Class
		}{
			{mpi.Strided(buf, 4, 2, 3), mpi.ErrArg},
			{mpi.Strided(buf, 2, 1, -1), mpi.ErrArg},
			{mpi.Strided(buf, -1, 1, 1), mpi.ErrCount},
			{mpi.Strided(buf, 1<<62, 1, 1<<62), mpi.ErrCount},
			{mpi.Subarray(buf, []int{3, 4}, []int{0, 0}, []int{1, 1}), mpi.ErrArg},
			{mpi.Subarray(buf, []int{10}, nil, nil), mpi.ErrArg},
			{mpi.Indexed(buf, []int{10}), mpi.ErrArg},
			{mpi.Slice([]*int{nil}), mpi.ErrType},
		} {
			send, recv := c.IsendView(tc.view, 0, 0), c.IrecvView(tc.view, 0, 0)
			_, sendErr := send.Wait(t.Context())
			_, recvErr := recv.Wait(t.Context())
			for _, err := range []error{tc.view.Err(), sendErr, recvErr, mpi.Copy(tc.view, mpi.View{})} {
				if !errors.Is(err, tc.want) {
					t.Errorf("case %d: got %v, want %v", i, err, tc.want)
				}
			}
		}
	})
	if err := mpi.Copy(mpi.Slice(buf[:2]), mpi.Slice(buf[5:])); !errors.Is(err, mpi.ErrCount) {
		t.Errorf("copying five elements to two: %v", err)
	}
	if err := mpi.Copy(mpi.Slice(buf), mpi.Slice(make([]float32, 10))); !errors.Is(err, mpi.ErrType) {
		t.Errorf("copying floats to integers: %v", err)
	}
}

func TestAlltoallwRefusesABlockOfAnotherType(t *testing.T) {
	for _, wrong := range []string{"the peer's", "the peer's in shared memory", "its own"} {
		t.Run(wrong, func(t *testing.T) {
			mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
				ints := func() mpi.View { return mpi.Slice(make([]int32, 4)) }
				dst, src := []mpi.View{ints(), ints()}, []mpi.View{ints(), ints()}
				for i := 0; i < 20 && strings.HasSuffix(wrong, "shared memory"); i++ { // which a busy communicator gets
					if err := c.Alltoallw(t.Context(), dst, src); err != nil && !errors.Is(err, mpi.ErrRevoked) {
						t.Fatal(err)
					}
				}
				if wrong == "its own" {
					dst[c.Rank()] = mpi.Slice(make([]float32, 4))
				} else {
					dst[1-c.Rank()] = mpi.Slice(make([]float32, 4))
				}
				// The first rank to notice revokes the communicator, with this as the cause.
				if err := c.Alltoallw(t.Context(), dst, src); err == nil || !strings.Contains(err.Error(), "float32") {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}
