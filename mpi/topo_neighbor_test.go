package mpi_test

import (
	"slices"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// exchangeAlong runs every neighbourhood collective. slotAt[i] is this rank's place among
// the destinations of its source i.
func exchangeAlong(t testing.TB, topology mpi.Topology, me int, slotAt []int) {
	ctx, sources, dests := t.Context(), topology.Sources(), topology.Dests()
	wait := func(r mpi.Request) error { return second(r.Wait(ctx)) }
	for _, n := range []int{1, 3000} {
		for _, uneven := range []bool{false, true} {
			block := func(rank, slot int) []int {
				if uneven {
					return slices.Repeat([]int{100*rank + slot}, n*((rank+slot)%3))
				}
				return slices.Repeat([]int{100*rank + slot}, n)
			}
			var out, gathered, dealt [][]int
			for slot := range dests {
				out = append(out, block(me, slot))
			}
			for i, source := range sources {
				switch {
				case source != mpi.ProcNull:
					gathered, dealt = append(gathered, block(source, 0)), append(dealt, block(source, slotAt[i]))
				case uneven:
					gathered, dealt = append(gathered, nil), append(dealt, nil)
				default:
					gathered, dealt = append(gathered, make([]int, n)), append(dealt, make([]int, n))
				}
			}
			check := func(name string, want [][]int, run func(flat []int, blocks [][]int) error) {
				t.Helper()
				flat, blocks := make([]int, len(slices.Concat(want...))), [][]int{}
				rest := flat
				for _, b := range want {
					blocks, rest = append(blocks, rest[:len(b)]), rest[len(b):]
				}
				if err := run(flat, blocks); err != nil || !slices.Equal(flat, slices.Concat(want...)) {
					t.Fatalf("%s of %d gave the wrong data, %v", name, n, err)
				}
			}
			views := func(blocks [][]int) (views []mpi.View) {
				for _, b := range blocks {
					views = append(views, mpi.Slice(b))
				}
				return views
			}
			mine, all := block(me, 0), slices.Concat(out...)
			check("allgatherv into", gathered, func(_ []int, b [][]int) error { return mpi.NeighborAllgathervInto(ctx, topology, b, mine) })
			check("iallgatherv", gathered, func(_ []int, b [][]int) error { return wait(mpi.IneighborAllgathervInto(topology, b, mine)) })
			check("alltoallv into", dealt, func(_ []int, b [][]int) error { return mpi.NeighborAlltoallvInto(ctx, topology, b, out) })
			check("ialltoallv", dealt, func(_ []int, b [][]int) error { return wait(mpi.IneighborAlltoallvInto(topology, b, out)) })
			check("alltoallw", dealt, func(_ []int, b [][]int) error { return mpi.NeighborAlltoallw(ctx, topology, views(b), views(out)) })
			check("ialltoallw", dealt, func(_ []int, b [][]int) error { return wait(mpi.IneighborAlltoallw(topology, views(b), views(out))) })
			if !uneven {
				check("allgather", gathered, func(f []int, _ [][]int) error { return mpi.NeighborAllgather(ctx, topology, f, mine) })
				check("iallgather", gathered, func(f []int, _ [][]int) error { return wait(mpi.IneighborAllgather(topology, f, mine)) })
				check("alltoall", dealt, func(f []int, _ [][]int) error { return mpi.NeighborAlltoall(ctx, topology, f, all) })
				check("ialltoall", dealt, func(f []int, _ [][]int) error { return wait(mpi.IneighborAlltoall(topology, f, all)) })
				continue
			}
			var fromAll, fromEach mpi.Parts[int]
			noError(t, mpi.NeighborAllgatherv(ctx, topology, &fromAll, mine))
			noError(t, mpi.NeighborAlltoallv(ctx, topology, &fromEach, out))
			for i := range sources {
				if !slices.Equal(fromAll.Part(i), gathered[i]) || !slices.Equal(fromEach.Part(i), dealt[i]) {
					t.Fatalf("part %d of a v form of %d is wrong", i, n)
				}
			}
		}
	}
}

func TestNeighborCollectivesOnAGridWithShortPeriodicDimensions(t *testing.T) {
	mpitest.Run(t, 6, func(t testing.TB, c *mpi.Comm) {
		grid := valid[*mpi.Cart](t)(c.Cart(t.Context(), mpi.Dim{Size: 2, Periodic: true}, mpi.Dim{Size: 1, Periodic: true}, mpi.Dim{}))
		exchangeAlong(t, grid, c.Rank(), []int{1, 0, 3, 2, 5, 4})
	})
}

func TestNeighborCollectivesOnAnUnevenGraph(t *testing.T) {
	mpitest.Run(t, 5, func(t testing.TB, c *mpi.Comm) {
		g := valid[*mpi.Graph](t)(c.Graph(t.Context(), [][]int{{1, 2, 1}, {1}, {0, 3}, {}, {}}))
		exchangeAlong(t, g, c.Rank(), [][]int{{0}, {0, 2, 0}, {1}, {1}, {}}[c.Rank()])
		wantError(t, mpi.NeighborAllgather(t.Context(), (*mpi.Cart)(nil), nil, []int{1}), mpi.ErrArg)
		wantError(t, mpi.NeighborAllgather(t.Context(), nil, nil, []int{1}), mpi.ErrArg)
	})
}

func TestAlltoallwTransposesAMatrix(t *testing.T) {
	const ranks = 3
	mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
		for _, rows := range []int{2, 70} {
			n := rows * ranks
			a, b := countTo(n * n)[c.Rank()*rows*n:][:rows*n], make([]int32, rows*n)
			var dst, src []mpi.View
			for rank := range ranks {
				var byColumns []int
				for i := range rows * rows {
					byColumns = append(byColumns, i%rows*n+rank*rows+i/rows)
				}
				dst, src = append(dst, mpi.Strided(b[rank*rows:], rows, rows, n)), append(src, mpi.Indexed(a, byColumns))
			}
			for _, blocking := range []bool{true, false} {
				clear(b)
				if blocking {
					noError(t, c.Alltoallw(t.Context(), dst, src))
				} else {
					noError(t, mpi.WaitAll(t.Context(), []mpi.Request{c.Ialltoallw(dst, src)}, nil))
				}
				for i, got := range b {
					if want := i%n*n + c.Rank()*rows + i/n; int(got) != want {
						t.Fatalf("element %d is %d, want %d", i, got, want)
					}
				}
			}
		}
	})
}
