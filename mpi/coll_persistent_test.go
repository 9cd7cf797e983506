package mpi_test

import (
	"context"
	"slices"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// A collectivePair is a blocking collective, and the persistent one with the same arguments.
type collectivePair struct {
	name       string
	blocking   func() error
	persistent mpi.Collective
}

// collectivePairs returns every pair for a ring of three ranks. dst and src have three blocks of n elements.
func collectivePairs(ctx context.Context, ring *mpi.Cart, dst, src []int, n int) []collectivePair {
	c, me := ring.Comm, ring.Rank()
	in, out := dst[:n], src[:n]
	inTwo, outTwo := dst[:2*n], src[:2*n]
	// In the v forms, rank r has r blocks.
	mineIn, mineOut := dst[:me*n], src[:me*n]
	dsts, srcs := [][]int{nil, dst[:n], dst[n:]}, [][]int{nil, src[:n], src[n:]}
	toAll := [][]int{mineOut, mineOut, mineOut}
	around := ring.Sources()
	fromAround, toAround := [][]int{dsts[around[0]], dsts[around[1]]}, [][]int{mineOut, mineOut}
	// In the w forms, each block is every third element.
	var dstViews, srcViews []mpi.View
	for first := range 3 {
		dstViews = append(dstViews, mpi.Strided(dst[first:], n, 1, 3))
		srcViews = append(srcViews, mpi.Strided(src[first:], n, 1, 3))
	}
	broadcast := dst
	if me == 1 {
		broadcast = src
	}
	return []collectivePair{
		{"barrier", func() error { return c.Barrier(ctx) }, c.BarrierInit()},
		{"bcast", func() error { return mpi.Bcast(ctx, c, broadcast, 1) }, mpi.BcastInit(c, broadcast, 1)},
		{"reduce", func() error { return mpi.Reduce(ctx, c, dst, src, mpi.Sum, 2) },
			mpi.ReduceInit(c, dst, src, mpi.Sum, 2)},
		{"allreduce", func() error { return mpi.Allreduce(ctx, c, dst, src, mpi.BitXor) },
			mpi.AllreduceInit(c, dst, src, mpi.BitXor)},
		{"scan", func() error { return mpi.Scan(ctx, c, dst, src, mpi.Sum) },
			mpi.ScanInit(c, dst, src, mpi.Sum)},
		{"exscan", func() error { return mpi.Exscan(ctx, c, dst, src, mpi.Sum) },
			mpi.ExscanInit(c, dst, src, mpi.Sum)},
		{"reduce-scatter", func() error { return mpi.ReduceScatter(ctx, c, in, src, mpi.Sum) },
			mpi.ReduceScatterInit(c, in, src, mpi.Sum)},
		{"reduce-scatterv", func() error { return mpi.ReduceScatterv(ctx, c, mineIn, src, mpi.Sum) },
			mpi.ReduceScattervInit(c, mineIn, src, mpi.Sum)},
		{"gather", func() error { return mpi.Gather(ctx, c, dst, out, 1) }, mpi.GatherInit(c, dst, out, 1)},
		{"scatter", func() error { return mpi.Scatter(ctx, c, in, src, 2) }, mpi.ScatterInit(c, in, src, 2)},
		{"allgather", func() error { return mpi.Allgather(ctx, c, dst, out) }, mpi.AllgatherInit(c, dst, out)},
		{"alltoall", func() error { return mpi.Alltoall(ctx, c, dst, src) }, mpi.AlltoallInit(c, dst, src)},
		{"gatherv", func() error { return mpi.GathervInto(ctx, c, dsts, mineOut, 2) },
			mpi.GathervIntoInit(c, dsts, mineOut, 2)},
		{"scatterv", func() error { return mpi.ScattervInto(ctx, c, mineIn, srcs, 1) },
			mpi.ScattervIntoInit(c, mineIn, srcs, 1)},
		{"allgatherv", func() error { return mpi.AllgathervInto(ctx, c, dsts, mineOut) },
			mpi.AllgathervIntoInit(c, dsts, mineOut)},
		{"alltoallv", func() error { return mpi.AlltoallvInto(ctx, c, dsts, toAll) },
			mpi.AlltoallvIntoInit(c, dsts, toAll)},
		{"alltoallw", func() error { return c.Alltoallw(ctx, dstViews, srcViews) },
			c.AlltoallwInit(dstViews, srcViews)},
		{"neighbor allgather", func() error { return mpi.NeighborAllgather(ctx, ring, inTwo, out) },
			mpi.NeighborAllgatherInit(ring, inTwo, out)},
		{"neighbor alltoall", func() error { return mpi.NeighborAlltoall(ctx, ring, inTwo, outTwo) },
			mpi.NeighborAlltoallInit(ring, inTwo, outTwo)},
		{"neighbor allgatherv", func() error { return mpi.NeighborAllgathervInto(ctx, ring, fromAround, mineOut) },
			mpi.NeighborAllgathervIntoInit(ring, fromAround, mineOut)},
		{"neighbor alltoallv", func() error { return mpi.NeighborAlltoallvInto(ctx, ring, fromAround, toAround) },
			mpi.NeighborAlltoallvIntoInit(ring, fromAround, toAround)},
		{"neighbor alltoallw", func() error { return mpi.NeighborAlltoallw(ctx, ring, dstViews[:2], srcViews[:2]) },
			mpi.NeighborAlltoallwInit(ring, dstViews[:2], srcViews[:2])},
	}
}

func TestEachPersistentCollectiveGivesWhatItsBlockingFormDoes(t *testing.T) {
	const starts = 12 // enough for a collective to move from messages to shared memory
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		ring := valid[*mpi.Cart](t)(c.Cart(ctx, mpi.Dim{Periodic: true}))
		for _, n := range []int{1, 3000} {
			dst, src := make([]int, 3*n), make([]int, 3*n)
			for _, pair := range collectivePairs(ctx, ring, dst, src, n) {
				for start := range starts {
					for i := range src {
						src[i] = (start+1)<<32 | c.Rank()<<16 | i
					}
					clear(dst)
					noError(t, pair.blocking())
					want := slices.Clone(dst)
					clear(dst)
					request := pair.persistent.Start()
					if _, err := request.Wait(ctx); err != nil || !slices.Equal(dst, want) {
						t.Fatalf("start %d of %s with blocks of %d gave other data, %v", start, pair.name, n, err)
					}
				}
				pair.persistent.Close()
			}
		}
	})
}
