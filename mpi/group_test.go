package mpi_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// valid returns a function that takes a result, and fails the test on its error.
func valid[T any](t testing.TB) func(T, error) T {
	return func(v T, err error) T {
		t.Helper()
		noError(t, err)
		return v
	}
}

// membersOf returns the ranks that g's processes have in all.
func membersOf(t testing.TB, g, all mpi.Group) []int {
	ranks := make([]int, g.Size())
	for i := range ranks {
		ranks[i] = i
	}
	return valid[[]int](t)(g.Translate(all, ranks...))
}

func TestGroupsBehaveAsOrderedSets(t *testing.T) {
	const size = 7
	mpitest.Run(t, size, func(t testing.TB, c *mpi.Comm) {
		group, all := valid[mpi.Group](t), c.Group()
		random := rand.New(rand.NewPCG(1, uint64(c.Rank())))
		for range 300 {
			a, b := random.Perm(size)[:random.IntN(size+1)], random.Perm(size)[:random.IntN(size+1)]
			g, h := group(all.Include(a...)), group(all.Include(b...))
			minus := func(x, y []int) []int {
				return slices.DeleteFunc(slices.Clone(x), func(r int) bool { return slices.Contains(y, r) })
			}
			for name, tc := range map[string]struct {
				got  mpi.Group
				want []int
			}{
				"union":        {group(g.Union(h)), slices.Concat(a, minus(b, a))},
				"intersection": {group(g.Intersection(h)), minus(a, minus(a, b))},
				"difference":   {group(g.Difference(h)), minus(a, b)},
				"exclusion":    {group(all.Exclude(a...)), minus(membersOf(t, all, all), a)},
			} {
				if got := membersOf(t, tc.got, all); !slices.Equal(got, tc.want) || tc.got.Rank() != slices.Index(tc.want, c.Rank()) {
					t.Fatalf("%s of %v and %v is %v, with this rank at %d", name, a, b, got, tc.got.Rank())
				}
			}
			want := mpi.Unequal
			if slices.Equal(a, b) {
				want = mpi.Identical
			} else if len(a) == len(b) && len(minus(a, b)) == 0 {
				want = mpi.Similar
			}
			if got := g.Compare(h); got != want {
				t.Fatalf("%v and %v are %v", a, b, got)
			}
			for i, theirs := range membersOf(t, g, h) {
				if theirs != slices.Index(b, a[i]) {
					t.Fatalf("rank %d of %v is %d of %v", i, a, theirs, b)
				}
			}
		}
	})
}

func TestGroupRangesAndBadRanks(t *testing.T) {
	worlds := testkit.Job(t, 6, nil)
	group, all := valid[mpi.Group](t), worlds[0].Group()
	ranges := []mpi.Range{{First: 5, Last: 0, Stride: -2}, {First: 2, Last: 5, Stride: math.MaxInt}}
	if got := membersOf(t, group(all.IncludeRanges(ranges...)), all); !slices.Equal(got, []int{5, 3, 1, 2}) {
		t.Errorf("included %v", got)
	}
	if got := membersOf(t, group(all.ExcludeRanges(ranges...)), all); !slices.Equal(got, []int{0, 4}) {
		t.Errorf("left %v", got)
	}
	wantError(t, second(all.IncludeRanges(mpi.Range{Last: math.MaxInt, Stride: 1})), mpi.ErrRank)
	wantError(t, second(all.IncludeRanges(mpi.Range{Last: 3})), mpi.ErrArg)
	wantError(t, second(all.ExcludeRanges(mpi.Range{First: 3, Stride: 1})), mpi.ErrArg)
	wantError(t, second(all.Include(1, 1)), mpi.ErrRank, "twice")
	wantError(t, second(all.Exclude(6)), mpi.ErrRank)
	wantError(t, second(all.Translate(all, -1)), mpi.ErrRank)
	wantError(t, second(all.Union(worlds[1].Group())), mpi.ErrArg, "sessions")
}

func TestCommunicatorsAreMadeFromGroupsAndCompared(t *testing.T) {
	mpitest.Run(t, 5, func(t testing.TB, c *mpi.Comm) {
		ctx, group, comm := t.Context(), valid[mpi.Group](t), valid[*mpi.Comm](t)
		team := [][]int{{4, 0, 2}, {3, 1}}[c.Rank()%2]
		mine := group(c.Group().Include(team...))
		half, again := comm(c.Create(ctx, mine)), comm(c.CreateGroup(ctx, mine, 0))
		reversed := comm(c.Split(ctx, 0, -c.Rank()))
		got := []mpi.Likeness{half.Compare(half), half.Compare(again), c.Compare(reversed), c.Compare(half), c.Compare(nil)}
		if !slices.Equal(got, []mpi.Likeness{mpi.Identical, mpi.Congruent, mpi.Similar, mpi.Unequal, mpi.Unequal}) || team[half.Rank()] != c.Rank() {
			t.Errorf("got %v, and rank %d of %v", got, half.Rank(), team)
		}
		if none := comm(c.Create(ctx, mpi.Group{})); none != nil {
			t.Error("the empty group has a communicator")
		}

		inter := comm(half.Intercomm(ctx, 0, c, 3+c.Rank()%2, 0))
		if both := group(inter.Group().Union(inter.RemoteGroup())); !inter.IsInter() || both.Compare(c.Group()) != mpi.Similar {
			t.Errorf("the two sides are %v", membersOf(t, both, c.Group()))
		}
		seconds := comm(inter.Create(ctx, group(mine.Include(1))))
		if (seconds != nil) != (c.Rank() < 2) || seconds != nil && seconds.RemoteSize() != 1 {
			t.Errorf("the second ranks have %v", seconds)
		}
		wantError(t, second(half.Create(ctx, c.Group())), mpi.ErrArg, "not in the communicator")
	})
}
