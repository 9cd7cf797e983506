package filesystems

import (
	"io"
	"os"
	"slices"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

func TestSyncBarrierSyncShowsWritesAndSizes(t *testing.T) {
	inEachOpening(t, func(r *rank, f *file) {
		reader := r.open(r.world, "data", os.O_RDONLY)
		for step := range 8 {
			n := 100 * (1 + step/2) // every other step changes the data alone
			if r.me == step%ranks {
				must(f.WriteAt(repeat(step, n), 0))
			}
			for _, f := range []*file{f, reader} {
				r.syncBarrierSync(f)
				wantElements(read(f, 0, n), repeat(step, n))
				want("the size", must(f.Size()), 4*int64(n))
				want("the end", must(f.Seek(0, io.SeekEnd)), int64(n))
			}
			r.syncBarrierSync(f)
		}
		r.close(reader)
	})
}

func TestNeighboursInOnePageKeepTheirWrites(t *testing.T) {
	inEachOpening(t, func(r *rank, f *file) {
		r.only(0, func() { must(f.WriteAt(repeat(-1, 2000), 0)) })
		for step := range 3 {
			r.syncBarrierSync(f)
			read(f, 0, 2000) // into the cache
			r.barrier()
			must(f.WriteAt(repeat(step, 1), int64(r.me)))
			r.syncBarrierSync(f)
			wantElements(read(f, 0, ranks), repeat(step, ranks))
		}
	})
}

func TestInterleavedWritesLoseNothing(t *testing.T) {
	const n, steps = 16, 20
	inEachOpening(t, func(r *rank, f *file) {
		r.interleave(f)
		for step := range steps {
			r.barrier() // so that all go for the same span at once
			must(f.Write(repeat(1+step, n)))
		}
		r.syncBarrierSync(f)
		check(f.SetView(r.ctx, 0, mpi.Pattern[int32]{}))
		for step := range steps {
			wantElements(read(f, step*n*ranks, n*ranks), repeat(1+step, n*ranks))
		}
	})
}

// Rank 0 is the aggregator, so the odd ranks' collective accesses go through the other mount.
func TestARankReadsItsOwnWritesWhoeverCarriesThem(t *testing.T) {
	const n = 24
	test := func(r *rank) {
		f := r.create("data")
		r.interleave(f)
		for step := 1; step < 9; step += 3 {
			got := make([]int32, n)
			must(f.WriteAt(repeat(step, n), 0))
			must(f.ReadAtAll(r.ctx, got, 0))
			wantElements(got, repeat(step, n))
			must(f.WriteAt(repeat(step+1, n), 0))
			must(f.WriteAtAll(r.ctx, repeat(step+2, n), 0))
			wantElements(read(f, 0, n), repeat(step+2, n))
		}
		r.close(f)
	}
	onTwoHosts(t, test)
	t.Run("on one host", func(t *testing.T) { onMounts(t, testkit.Job(t, ranks, nil), test) })
}

func TestAtomicModeNeverShowsHalfAWrite(t *testing.T) {
	const n = 16
	onTwoHosts(t, func(r *rank) {
		f := r.create("data")
		check(f.SetView(r.ctx, 0, mpi.StridedPattern[int32](1, 1, 5000))) // too sparse for one system call
		check(f.SetAtomic(r.ctx, true))
		for step := range 6 {
			r.barrier()
			must(f.WriteAt(repeat(ranks*step+r.me, n), 0))
			got := read(f, 0, n)
			wantElements(got, repeat(int(got[0]), n))
			want("the step", int(got[0])/ranks, step)
		}
		r.only(1, func() { must(f.WriteAt(repeat(-1, n), 0)) })
		wantElements(read(f, 0, n), repeat(-1, n)) // with no sync
		r.close(f)
	})
}

func TestReopeningShowsWhatWasClosed(t *testing.T) {
	onTwoHosts(t, func(r *rank) {
		for step := range 8 {
			r.only(step%ranks, func() {
				f := r.open(r.world.Session().Self(), "data", os.O_WRONLY|os.O_CREATE)
				must(f.WriteAt(repeat(step, 10+step/2), 0))
				r.close(f)
			})
			f := r.open(r.world, "data", os.O_RDONLY|os.O_APPEND)
			want("the pointer", must(f.Seek(0, io.SeekCurrent)), int64(10+step/2))
			wantElements(read(f, 0, 10+step/2), repeat(step, 10+step/2))
			r.close(f)
		}
	})
}

func TestEveryRankSeesANewSize(t *testing.T) {
	onTwoHosts(t, func(r *rank) {
		f := r.create("data")
		must(f.WriteAt(repeat(7, 1000), 1000*int64(r.me)))
		check(f.Truncate(r.ctx, 40))
		want("the size", must(f.Size()), 40)
		check(f.Truncate(r.ctx, 8000))
		wantElements(read(f, 0, 2000), append(repeat(7, 10), repeat(0, 1990)...))
		check(f.Preallocate(r.ctx, 1<<20+8))
		want("the size", must(f.Size()), 1<<20+8)
		wantElements(read(f, 0, 11), append(repeat(7, 10), 0))
		r.close(f)
	})
}

func TestTheSharedPointerLosesNoRecord(t *testing.T) {
	const records = 10
	onTwoHosts(t, func(r *rank) {
		f := r.create("data")
		var all []int32
		for i := range ranks * records {
			all = append(all, int32(i))
		}
		must(f.WriteOrdered(r.ctx, all[r.me:][:1]))
		for i := ranks + r.me; i < len(all); i += ranks {
			must(f.WriteShared(r.ctx, all[i:][:1]))
		}
		want("the end", must(f.SeekShared(r.ctx, 0, io.SeekEnd)), int64(len(all)))
		r.syncBarrierSync(f)
		wantElements(slices.Sorted(slices.Values(read(f, 0, len(all)))), all)
		r.close(f)
	})
}
