// The Go half of a job in which all ranks use every kind of window. mixed_windows.c is the same in C.
package main

import (
	"context"
	"slices"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/tests/abi/testdata/check"
)

// The elements of each rank's part. longRun elements follow bulk, and take several messages.
const (
	put, sum, posted, locked  = 0, 4, 5, 6
	counter, owner, requested = 8, 9, 10
	strided, bulk, longRun    = 16, 32, 40000
	all, turns                = bulk + longRun, 50
)

type job struct {
	ctx                        context.Context
	world                      *mpi.Comm
	rank, size, next, previous int
	w                          *mpi.Win[int64]
	local                      []int64
	places                     []int64 // for each rank, the displacement of its first element and the step to the next
}

func (j *job) at(target, element int) int {
	return int(j.places[2*target]) + element*int(j.places[2*target+1])
}

func (j *job) makeWindow(flavor string) {
	mine := []int64{0, 1}
	switch flavor {
	case "allocated":
		j.w = check.Value(mpi.AllocWin[int64](j.ctx, j.world, all))
	case "shared":
		j.w = check.Value(mpi.AllocSharedWin[int64](j.ctx, j.world, all))
	case "user":
		j.w = check.Value(mpi.NewWin(j.ctx, j.world, make([]int64, all)))
	case "dynamic":
		j.w = check.Value(mpi.NewDynamicWin[int64](j.ctx, j.world))
	}
	j.local = j.w.Local()
	if flavor == "dynamic" {
		j.local, mine[0] = make([]int64, all), 1000
		check.OK(j.w.Attach(j.local, 1000))
	} else {
		check.That(j.w.Len(j.next) == all)
	}
	j.places = make([]int64, 2*j.size)
	check.OK(mpi.Allgather(j.ctx, j.world, j.places, mine))
}

func (j *job) fences() {
	ctx, w, me, before := j.ctx, j.w, int64(j.rank), int64(j.previous)
	out, in, spread := []int64{me, me + 10, me + 20, me + 30}, make([]int64, 4), make([]int64, 4)
	alternate := mpi.StridedPattern[int64](4, 1, 2)
	check.OK(w.Fence(ctx))
	check.OK(w.Put(ctx, out, j.next, j.at(j.next, put)))
	check.OK(w.PutView(ctx, mpi.Slice(out), j.next, j.at(j.next, strided), alternate))
	for target := range j.size {
		check.OK(w.Accumulate(ctx, []int64{1 << me}, target, j.at(target, sum), mpi.BitOr))
	}
	check.OK(w.Fence(ctx))
	check.That(j.local[put+3] == before+30 && j.local[strided+6] == before+30 && j.local[strided+5] == 0 && j.local[sum] == 1<<j.size-1)
	check.OK(w.Get(ctx, in, j.next, j.at(j.next, put)))
	check.OK(w.GetView(ctx, mpi.Slice(spread), j.next, j.at(j.next, strided), alternate))
	check.OK(w.Fence(ctx))
	check.That(slices.Equal(in, out) && slices.Equal(spread, out))
}

func (j *job) postAndStart() {
	for polls := range 2 {
		check.OK(j.w.Post(j.previous))
		check.OK(j.w.Start(j.ctx, j.next))
		check.OK(j.w.Put(j.ctx, []int64{int64(100*(polls+1) + j.rank)}, j.next, j.at(j.next, posted)))
		check.OK(j.w.Complete(j.ctx))
		if polls == 0 {
			check.OK(j.w.Wait(j.ctx))
		}
		for done := polls == 0; !done; {
			done = check.Value(j.w.Test())
		}
		check.That(j.local[posted] == int64(100*(polls+1)+j.previous))
	}
}

// An increment by a get and a put is right only if the lock excludes the other language's ranks.
func (j *job) locks() {
	for turn := range turns * j.size {
		target, value := turn%j.size, []int64{0}
		check.OK(j.w.Lock(j.ctx, target, true))
		check.OK(j.w.Get(j.ctx, value, target, j.at(target, locked)))
		value[0]++
		check.OK(j.w.Put(j.ctx, value, target, j.at(target, locked)))
		check.OK(j.w.Unlock(j.ctx, target))
	}
	check.OK(j.world.Barrier(j.ctx))
}

func (j *job) atomics() {
	ctx, w := j.ctx, j.w
	ones, fetched := slices.Repeat([]int64{1}, longRun), make([]int64, longRun)
	check.OK(w.LockAll(ctx))
	for turn := range turns * j.size {
		target := turn % j.size
		check.That(check.Value(w.FetchAndOp(ctx, 1, target, j.at(target, counter), mpi.Sum)) >= int64(turn/j.size))
		check.OK(w.Flush(ctx, target))
	}
	for target := range j.size {
		old := check.Value(w.CompareAndSwap(ctx, 0, int64(j.rank+1), target, j.at(target, owner)))
		check.OK(w.Accumulate(ctx, ones, target, j.at(target, bulk), mpi.Sum))
		check.OK(w.GetAccumulate(ctx, fetched, ones, target, j.at(target, bulk), mpi.Sum))
		check.OK(w.FlushAll(ctx))
		check.That(fetched[0] >= 1 && fetched[longRun-1] >= 1)
		check.That(check.Value(mpi.AllreduceValue(ctx, j.world, 1-min(old, 1), mpi.Sum)) == 1)
	}
	check.OK(w.UnlockAll(ctx))
}

func (j *job) requests() {
	w, value, got, place := j.w, []int64{7}, []int64{0}, j.at(j.next, requested)
	wait := func(r mpi.Request) { check.Value(r.Wait(j.ctx)) }
	check.OK(w.Lock(j.ctx, j.next, false))
	wait(w.Iput(value, j.next, place))
	check.OK(w.Flush(j.ctx, j.next))
	wait(w.Iaccumulate(value, j.next, place, mpi.Prod))
	wait(w.IgetAccumulate(got, value, j.next, place, mpi.Replace))
	check.That(got[0] == 49)
	check.OK(w.Flush(j.ctx, j.next))
	wait(w.Iget(got, j.next, place))
	check.That(got[0] == 7)
	check.OK(w.Unlock(j.ctx, j.next))
}

func main() {
	check.Main(func(ctx context.Context, world *mpi.Comm) {
		rank, size := world.Rank(), world.Size()
		j := &job{ctx: ctx, world: world, rank: rank, size: size, next: (rank + 1) % size, previous: (rank + size - 1) % size}
		for _, flavor := range []string{"allocated", "shared", "user", "dynamic"} {
			j.makeWindow(flavor)
			j.fences()
			j.postAndStart()
			j.locks()
			j.atomics()
			j.requests()
			check.OK(j.w.Fence(ctx))
			total := int64(turns * size)
			check.That(j.local[locked] == total && j.local[counter] == total && j.local[owner] != 0 && j.local[requested] == 7)
			check.That(slices.Equal(j.local[bulk:], slices.Repeat([]int64{int64(2 * size)}, longRun)))
			if flavor == "shared" {
				theirs := check.Value(j.w.Shared(j.next))
				check.That(len(theirs) == all && theirs[put] == int64(rank))
			}
			if flavor == "dynamic" {
				check.OK(j.w.Detach(1000))
			}
			check.OK(j.w.Free(ctx))
		}
	})
}
