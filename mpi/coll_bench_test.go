package mpi_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// A benchRank has buffers of one block, and of a block for each rank.
type benchRank struct {
	ctx               context.Context
	c                 *mpi.Comm
	in, out           []float64
	allIn, allOut     []float64
	listIn, listOut   [][]float64
	locs              []mpi.Loc[float64]
	parts             mpi.Parts[float64]
	persistent        mpi.Collective
	viewsIn, viewsOut []mpi.View
}

func newBenchRank(ctx context.Context, c *mpi.Comm, n int) *benchRank {
	floats := func(n int) []float64 { return slices.Repeat([]float64{1}, n) }
	r := &benchRank{ctx: ctx, c: c, in: floats(n), out: floats(n), allIn: floats(n * c.Size()), allOut: floats(n * c.Size())}
	r.listIn, r.listOut = slices.Collect(slices.Chunk(r.allIn, n)), slices.Collect(slices.Chunk(r.allOut, n))
	r.locs, r.persistent = make([]mpi.Loc[float64], (n+1)/2), mpi.AllreduceInit(c, r.in, r.out, mpi.Sum)
	for rank := range c.Size() {
		r.viewsIn, r.viewsOut = append(r.viewsIn, mpi.Slice(r.listIn[rank])), append(r.viewsOut, mpi.Slice(r.listOut[rank]))
	}
	return r
}

func (r *benchRank) wait(request mpi.Request) error { return second(request.Wait(r.ctx)) }

var benchOp = mpi.NewOp(func(acc, in []float64) {
	for i, x := range in {
		acc[i] += x
	}
}, false)

// BenchmarkCollectives has its ranks in one process. Command mpibench times real ones. Copy
// moves an alltoall's data within each rank, and so shows what the caches alone make of a size.
func BenchmarkCollectives(b *testing.B) {
	for _, bench := range []struct {
		name string
		call func(r *benchRank) error
	}{
		{"Copy", func(r *benchRank) error { copy(r.allIn, r.allOut); return nil }},
		{"AllreduceValue", func(r *benchRank) error { return second(mpi.AllreduceValue(r.ctx, r.c, 1, mpi.Sum)) }},
		{"Barrier", func(r *benchRank) error { return r.c.Barrier(r.ctx) }},
		{"Bcast", func(r *benchRank) error { return mpi.Bcast(r.ctx, r.c, r.in, 0) }},
		{"Reduce", func(r *benchRank) error { return mpi.Reduce(r.ctx, r.c, r.in, r.out, mpi.Sum, 0) }},
		{"Allreduce", func(r *benchRank) error { return mpi.Allreduce(r.ctx, r.c, r.in, r.out, mpi.Sum) }},
		{"MaxLoc", func(r *benchRank) error { return mpi.Allreduce(r.ctx, r.c, r.locs, r.locs, mpi.MaxLoc) }},
		{"NewOp", func(r *benchRank) error { return mpi.Allreduce(r.ctx, r.c, r.in, r.out, benchOp) }},
		{"Scan", func(r *benchRank) error { return mpi.Scan(r.ctx, r.c, r.in, r.out, mpi.Sum) }},
		{"Exscan", func(r *benchRank) error { return mpi.Exscan(r.ctx, r.c, r.in, r.out, mpi.Sum) }},
		{"ReduceScatter", func(r *benchRank) error { return mpi.ReduceScatter(r.ctx, r.c, r.in, r.allOut, mpi.Sum) }},
		{"ReduceScatterv", func(r *benchRank) error { return mpi.ReduceScatterv(r.ctx, r.c, r.in, r.allOut, mpi.Sum) }},
		{"Gather", func(r *benchRank) error { return mpi.Gather(r.ctx, r.c, r.allIn, r.out, 0) }},
		{"Scatter", func(r *benchRank) error { return mpi.Scatter(r.ctx, r.c, r.in, r.allOut, 0) }},
		{"Allgather", func(r *benchRank) error { return mpi.Allgather(r.ctx, r.c, r.allIn, r.out) }},
		{"Alltoall", func(r *benchRank) error { return mpi.Alltoall(r.ctx, r.c, r.allIn, r.allOut) }},
		{"Gatherv", func(r *benchRank) error { return mpi.Gatherv(r.ctx, r.c, &r.parts, r.out, 0) }},
		{"Scatterv", func(r *benchRank) error { return second(mpi.Scatterv(r.ctx, r.c, r.in, r.listOut, 0)) }},
		{"Allgatherv", func(r *benchRank) error { return mpi.Allgatherv(r.ctx, r.c, &r.parts, r.out) }},
		{"Alltoallv", func(r *benchRank) error { return mpi.Alltoallv(r.ctx, r.c, &r.parts, r.listOut) }},
		{"GathervInto", func(r *benchRank) error { return mpi.GathervInto(r.ctx, r.c, r.listIn, r.out, 0) }},
		{"ScattervInto", func(r *benchRank) error { return mpi.ScattervInto(r.ctx, r.c, r.in, r.listOut, 0) }},
		{"AllgathervInto", func(r *benchRank) error { return mpi.AllgathervInto(r.ctx, r.c, r.listIn, r.out) }},
		{"Alltoallw", func(r *benchRank) error { return r.c.Alltoallw(r.ctx, r.viewsIn, r.viewsOut) }},
		{"Ibcast", func(r *benchRank) error { return r.wait(mpi.Ibcast(r.c, r.in, 0)) }},
		{"AlltoallvInto", func(r *benchRank) error { return mpi.AlltoallvInto(r.ctx, r.c, r.listIn, r.listOut) }},
		{"Iallreduce", func(r *benchRank) error { return r.wait(mpi.Iallreduce(r.c, r.in, r.out, mpi.Sum)) }},
		{"AllreduceInit", func(r *benchRank) error { return r.wait(r.persistent.Start()) }},
	} {
		for _, ranks := range []int{2, 5} {
			for _, bytes := range []int{8, 1000, 10_000, 100_000, 1_000_000} {
				if (bench.name == "Barrier" || bench.name == "AllreduceValue") && bytes > 8 {
					continue
				}
				b.Run(fmt.Sprintf("%s/ranks=%d/bytes=%d", bench.name, ranks, bytes), func(b *testing.B) {
					timeRanks(b, testkit.Job(b, ranks, nil), bytes, bench.call)
				})
			}
		}
	}
}

func BenchmarkIntercommAllreduce(b *testing.B) {
	for _, bytes := range []int{8, 100_000, 1_000_000} {
		b.Run(fmt.Sprint("bytes=", bytes), func(b *testing.B) {
			comms := testkit.Job(b, 4, nil)
			testkit.Each(b, comms, func(rank int, world *mpi.Comm) error {
				group, err := world.Split(b.Context(), rank%2, 0)
				if err == nil {
					comms[rank], err = group.Intercomm(b.Context(), 0, world, 1-rank%2, 0)
				}
				return err
			})
			timeRanks(b, comms, bytes, func(r *benchRank) error { return mpi.Allreduce(r.ctx, r.c, r.in, r.out, mpi.Sum) })
		})
	}
}

func timeRanks(b *testing.B, comms []*mpi.Comm, bytes int, call func(*benchRank) error) {
	var ranks []*benchRank
	for _, c := range comms {
		ranks = append(ranks, newBenchRank(b.Context(), c, bytes/8))
	}
	repeat := func(times int) {
		testkit.Each(b, ranks, func(_ int, r *benchRank) (err error) {
			for i := 0; i < times && err == nil; i++ {
				err = call(r)
			}
			return err
		})
	}
	repeat(20)
	b.SetBytes(int64(bytes))
	b.ReportAllocs()
	b.ResetTimer()
	repeat(b.N)
	b.StopTimer()
}
