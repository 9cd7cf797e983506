package rma_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/op"
	"github.com/methane/methane/shmmod"
)

func isStopped(pid int64) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return bytes.Contains(stat, []byte(") T "))
}

func TestPutsGetsAndLocksNeedNothingOfTheTarget(t *testing.T) {
	t.Setenv("METHANE_SHM", "1")
	const n = 200_000
	mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, local := testkit.Context(t), make([]int64, n)
		w := testkit.Must(mpi.NewWin(ctx, c, local))
		type identity struct {
			pid    int64
			memory shmmod.Exposure
		}
		target := []identity{{int64(os.Getpid()), shmmod.Expose(mem.Base(local))}}
		err := mpi.Bcast(ctx, c, target, 1)
		remote := shmmod.Remote{Exposure: target[0].memory}
		pid := target[0].pid
		if c.Rank() == 0 && remote.Copy(make([]byte, 1), 0, false) {
			err = errors.Join(err, syscall.Kill(int(pid), syscall.SIGSTOP))
			testkit.Eventually(func() bool { return isStopped(pid) })
			for _, size := range []int{1, 2, 1000, n / 2} {
				src, got := ramp(size, int64(size)), make([]int64, 2*size)
				twoRuns := mpi.StridedPattern[int64](2, size/2, size)
				err = errors.Join(err, w.Lock(ctx, 1, true), w.Put(ctx, src, 1, 0), w.Flush(ctx, 1),
					w.Get(ctx, got[:size], 1, 0), same(got[:size], src))
				if size > 1 {
					spaced := mpi.Strided(got, size, 1, 2)
					err = errors.Join(err, w.PutView(ctx, mpi.Slice(src), 1, 0, twoRuns), w.Flush(ctx, 1),
						w.GetView(ctx, spaced, 1, 0, twoRuns), same(got[2*size-2:][:1], src[size-1:]))
				}
				err = errors.Join(err, w.Unlock(ctx, 1))
			}
			err = errors.Join(err, syscall.Kill(int(pid), syscall.SIGCONT))
		}
		if err = errors.Join(err, w.Free(ctx)); err != nil {
			t.Error(err)
		}
	})
}

// The origin hears of the failure only later, and is most likely in the middle of a put.
func TestNothingIsWrittenToMemoryThatItsOwnerHasGotBack(t *testing.T) {
	t.Setenv("METHANE_SHM", "1")
	for _, size := range []int{8, 20_000, 3 << 20} {
		for range 5 {
			var puts atomic.Int32
			testkit.Untyped(t, 2, func(c *coll.Comm) (err error) {
				ctx, memory := testkit.Context(t), make([]byte, size)
				w := testkit.Must(rma.New(ctx, c, rma.Spec{Flavor: rma.User, Base: mem.Base(memory), Size: size, Unit: 1}))
				if c.Rank() == 0 {
					testkit.Eventually(func() bool { return puts.Load() > 2 })
					w.Abandon(nil)
					clear(memory)
					return errors.Join(c.Do(ctx, &coll.Args{Kind: coll.Barrier}), same(memory, make([]byte, size)))
				}
				put := access.Access{Src: datatype.Bytes(slices.Repeat([]byte{1}, size))}
				for err = w.Lock(ctx, 0, true, false); err == nil; puts.Add(1) {
					err = errors.Join(w.Do(ctx, &put), w.Flush(ctx, 0, true))
				}
				w.Abandon(nil)
				return errors.Join(expect(err, fault.Revoked), c.Do(ctx, &coll.Args{Kind: coll.Barrier}))
			})
		}
	}
}

// Whether a request is answered in the inbox, withdrawn from it, or never put there, it counts once and in order.
func TestUpdatesKeepTheirOrderWhicheverWayTheyGo(t *testing.T) {
	t.Setenv("METHANE_SHM", "1")
	defer func(pauses int) { tune.RMAInboxPauses = pauses }(tune.RMAInboxPauses)
	for _, tune.RMAInboxPauses = range []int{0, 1, 64} {
		inEpoch(t, 1, 8, func(ctx context.Context, w *rma.Window, peer int) (err error) {
			one, got := bufferOf([]int64{1}), make([]int64, 1)
			a := access.Access{Src: one, Dst: bufferOf(got), Rank: peer, Op: op.Predefined(op.Sum, datatype.Int64)}
			for i := int64(0); i < 3000 && err == nil; i++ {
				if i%3 != 2 {
					a.Kind = access.Accumulate
					err = w.Defer(ctx, &a)
					continue
				}
				a.Kind = access.GetAccumulate
				err = errors.Join(w.Do(ctx, &a), same(got, []int64{i}))
				if i%15 == 14 {
					err = errors.Join(err, w.Fence(ctx, false))
				}
			}
			return err
		}, func(local []int64) error { return same(local, []int64{3000}) })
	}
}
