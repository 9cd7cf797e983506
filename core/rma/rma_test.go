package rma_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/core/rma/am"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/op"
)

// The tests here are of what only C programs reach. Those of package mpi cover the rest.

func bufferOf[T any](s []T) datatype.Buffer { return testkit.Must(datatype.Slice(s)) }

func same[T comparable](got, want []T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("got %v, want %v", got[:min(len(got), 12)], want[:min(len(want), 12)])
	}
	return nil
}

func expect(err, class error) error {
	if !errors.Is(err, class) {
		return errors.Join(fmt.Errorf("want %w", class), err)
	}
	return nil
}

// inEpoch calls work on two ranks between fences, and then check, with a window in shared
// memory and with one that sends active messages. Each part is n elements.
func inEpoch[T any](t *testing.T, n, unit int, work func(ctx context.Context, w *rma.Window, peer int) error, check func(local []T) error) {
	for name, flavor := range map[string]rma.Flavor{"allocated": rma.Allocated, "user": rma.User} {
		t.Run(name, func(t *testing.T) {
			testkit.Untyped(t, 2, func(c *coll.Comm) error {
				ctx, own := t.Context(), bufferOf(make([]T, n))
				w := testkit.Must(rma.New(ctx, c, rma.Spec{Flavor: flavor, Base: own.Base, Size: own.Size, Unit: unit}))
				base, _, _, err := w.Part(c.Rank())
				return errors.Join(err, w.Fence(ctx, false), work(ctx, w, 1-c.Rank()), w.Fence(ctx, true), check(mem.Slice[T](base, n)),
					expect(w.Do(ctx, &access.Access{Kind: access.Get, Dst: own}), fault.Epoch), w.Free(ctx))
			})
		})
	}
}

func TestDeferredAccessesCompleteAtTheFence(t *testing.T) {
	const n = 400 // more than may be in flight
	want := make([]int32, 2*n)
	for i := range n {
		want[2*i+1] = int32(i)
	}
	odd := testkit.Must(datatype.Basic(4, 4).Hindexed([]int{1}, []int{4}))
	inEpoch(t, 2*n, 8, func(ctx context.Context, w *rma.Window, peer int) (err error) {
		got := make([]int32, n)
		for i := range n {
			a := access.Access{Kind: access.Accumulate, Src: bufferOf(want[2*i+1:][:1]), Rank: peer, Disp: i, Layout: odd, Count: 1, Op: op.Predefined(op.Sum, datatype.Int32)}
			err = errors.Join(err, w.Defer(ctx, &a))
			a.Kind, a.Dst, a.Op = access.GetAccumulate, bufferOf(got[i:][:1]), op.Predefined(op.NoOp, datatype.Int32)
			err = errors.Join(err, w.Defer(ctx, &a))
		}
		err = errors.Join(err, w.Fence(ctx, false))
		if got[n-1] != n-1 || got[1] != 1 {
			return fmt.Errorf("fetched %v", got)
		}
		return err
	}, func(local []int32) error { return same(local, want) })
}

func TestTargetCopiesMayRunBackwardsAndHaveRoomToSpare(t *testing.T) {
	backwards := testkit.Must(datatype.Basic(1, 1).Resized(0, -2))
	inEpoch(t, 8, 1, func(ctx context.Context, w *rma.Window, peer int) error {
		put := func(disp, count int) error {
			return w.Do(ctx, &access.Access{Src: datatype.Bytes([]byte("abc")), Rank: peer, Disp: disp, Layout: backwards, Count: count})
		}
		return errors.Join(put(7, 4), expect(put(3, 3), fault.Range), expect(put(7, 2), fault.Truncate), expect(put(7, -1), fault.Count))
	}, func(local []byte) error { return same(local, []byte("\x00\x00\x00c\x00b\x00a")) })
}

func TestPaddedPairsAreCombinedWithoutTheirPadding(t *testing.T) {
	type shortInt struct {
		Value, Padding int16
		Index          int32
	}
	const n = 50_000 // several stages
	element := testkit.Must(datatype.Struct([]datatype.Field{{Count: 1, Layout: datatype.Basic(2, 2)}, {Offset: 4, Count: 1, Layout: datatype.Basic(4, 4)}}))
	src, want := make([]shortInt, n), make([]shortInt, n)
	for i := range src {
		if src[i] = (shortInt{int16(i%3 - 1), 99, int32(i)}); src[i].Value > 0 {
			want[i] = shortInt{1, 0, int32(i)}
		}
	}
	inEpoch(t, n, 1, func(ctx context.Context, w *rma.Window, peer int) error {
		return w.Do(ctx, &access.Access{
			Kind: access.Accumulate, Src: testkit.Must(element.Buffer(mem.PointerTo(&src[0]), n, datatype.Any)), Rank: peer, Layout: element, Count: n,
			Op: op.Paired(op.MaxLoc, datatype.Int16, datatype.Int32), Element: element,
		})
	}, func(local []shortInt) error { return same(local, want) })
}

func TestRegisteredOperationsTravel(t *testing.T) {
	type wide = [3]int32
	sum := op.User(func(acc, in []wide) {
		for i := range acc {
			acc[i][2] += in[i][2]
		}
	}, true)
	sum.Code = op.Sum
	am.Register(200, sum)
	const n = 30_000 // several pieces
	src := slices.Repeat([]wide{{1, 1, 1}}, n)
	inEpoch(t, n, 1, func(ctx context.Context, w *rma.Window, peer int) error {
		return w.Do(ctx, &access.Access{Kind: access.Accumulate, Src: bufferOf(src), Rank: peer, Op: sum})
	}, func(local []wide) error { return same(local, slices.Repeat([]wide{{0, 0, 1}}, n)) })
}

func TestOneDatatypeMayAddressSeveralAttachments(t *testing.T) {
	testkit.Untyped(t, 2, func(c *coll.Comm) error {
		const address = 1 << 46
		ctx, memory := t.Context(), make([]byte, 8)
		w := testkit.Must(rma.New(ctx, c, rma.Spec{Flavor: rma.Dynamic, Unit: 1}))
		get := func(rank int, offsets ...int) error {
			layout := testkit.Must(datatype.Basic(1, 1).HindexedBlock(1, offsets))
			return w.Do(ctx, &access.Access{Kind: access.Get, Dst: datatype.Bytes(make([]byte, 2)), Rank: rank, Layout: layout, Count: 1})
		}
		apart := testkit.Must(datatype.Basic(1, 1).HindexedBlock(1, []int{address + 6, address + 1}))
		return errors.Join(
			w.Attach(mem.PointerTo(&memory[0]), 2, address), w.Attach(mem.PointerTo(&memory[5]), 3, address+5), w.Fence(ctx, false),
			w.Do(ctx, &access.Access{Src: datatype.Bytes([]byte("ab")), Rank: 1 - c.Rank(), Layout: apart, Count: 1}), w.Fence(ctx, false),
			same(memory, []byte("\x00b\x00\x00\x00\x00a\x00")),
			expect(get(0, address, address+3), fault.Range), expect(get(1, address+1, address+2), fault.Range), w.Free(ctx),
		)
	})
}

func TestSharedPartsFollowOneAnotherUnlessSpread(t *testing.T) {
	for spread, distance := range map[bool]uintptr{false: 5, true: 4096} {
		testkit.Untyped(t, 2, func(c *coll.Comm) error {
			w := testkit.Must(rma.New(t.Context(), c, rma.Spec{Flavor: rma.Shared, Size: 5, Unit: 1, Spread: spread}))
			first, _, _, _ := w.Part(0)
			second, _, _, err := w.Part(1)
			return errors.Join(err, same([]uintptr{mem.Address(second) - mem.Address(first)}, []uintptr{distance}), w.Free(t.Context()))
		})
	}
}

func TestTheTargetChecksOffsetsItself(t *testing.T) {
	useNetwork(t)
	testkit.Untyped(t, 2, func(c *coll.Comm) (err error) {
		ctx, peer, memory := t.Context(), 1-c.Rank(), make([]byte, 16)
		w := testkit.Must(rma.New(ctx, c, rma.Spec{Flavor: rma.User, Base: mem.PointerTo(&memory[0]), Size: 8, Unit: 1}))
		w.Misjudge(peer, 1<<30)
		err = errors.Join(w.Lock(ctx, peer, false, true), w.Lock(ctx, ch4.ProcNull, false, false))
		for _, size := range []int{9, 1 << 20} {
			data := datatype.Bytes(slices.Repeat([]byte{1}, size))
			err = errors.Join(err, w.Do(ctx, &access.Access{Src: data, Rank: peer}), expect(w.Flush(ctx, peer, true), fault.Range),
				expect(w.Do(ctx, &access.Access{Kind: access.GetAccumulate, Src: data, Dst: datatype.Bytes(make([]byte, size)), Rank: peer, Op: op.Predefined(op.Sum, datatype.Uint8)}), fault.Range))
		}
		return errors.Join(err, expect(w.Free(ctx), fault.Epoch), w.Unlock(ctx, peer), w.Free(ctx), same(memory, make([]byte, 16)))
	})
}

func TestLockAllAsksEveryRankAtOnce(t *testing.T) {
	useNetwork(t)
	testkit.Untyped(t, 3, func(c *coll.Comm) error {
		ctx, log := t.Context(), []string{}
		w := testkit.Must(rma.New(ctx, c, rma.Spec{Flavor: rma.User, Unit: 1}))
		w.LogLocks(&log)
		return errors.Join(w.LockAll(ctx, false), same(log, []string{"ask", "ask", "ask", "wait", "wait", "wait"}), w.UnlockAll(ctx), w.Free(ctx))
	})
}

// Counters make some lines atomic, and a bulk update must then treat each element exactly once,
// whichever of its buffers have gaps.
func TestUpdatesCrossAtomicLines(t *testing.T) {
	const n = 3000
	everyOther := testkit.Must(datatype.Basic(8, 8).Resized(0, 16))
	sum, replace := op.Predefined(op.Sum, datatype.Int64), op.Predefined(op.Replace, datatype.Int64)
	for form := range 8 {
		originStride, targetStride, second := 1+form&1, 1+form>>1&1, []*op.Op{sum, replace}[form>>2]
		want := make([]int64, 2*n)
		for i := range n {
			want[i*targetStride] = int64(i+1) * int64(2-form>>2)
		}
		inEpoch(t, 2*n, 8, func(ctx context.Context, w *rma.Window, peer int) (err error) {
			for _, counter := range []int{0, 9, 511, 512, 2000, n - 1} {
				err = errors.Join(err, w.Do(ctx, &access.Access{
					Kind: access.GetAccumulate, Src: bufferOf([]int64{0}), Dst: bufferOf([]int64{0}), Rank: peer, Disp: counter, Op: sum,
				}))
			}
			src, got := make([]int64, n*originStride), make([]int64, n*originStride)
			for i := range n {
				src[i*originStride] = int64(i + 1)
			}
			a := access.Access{Kind: access.Accumulate, Src: testkit.Must(datatype.Strided(src, n, 1, originStride)), Rank: peer, Op: sum}
			if targetStride > 1 {
				a.Layout, a.Count = everyOther, n
			}
			err = errors.Join(err, w.Do(ctx, &a))
			a.Kind, a.Dst, a.Op = access.GetAccumulate, testkit.Must(datatype.Strided(got, n, 1, originStride)), second
			return errors.Join(err, w.Do(ctx, &a), same(got, src))
		}, func(local []int64) error { return same(local, want) })
	}
}

// A flush and a request may each collect the other's transfer, and each must report its own refusal only.
func TestARefusalReachesTheCallThatCausedIt(t *testing.T) {
	testkit.Untyped(t, 2, func(c *coll.Comm) error {
		ctx, peer, memory := testkit.Context(t), 1-c.Rank(), make([]byte, 1)
		w := testkit.Must(rma.New(ctx, c, rma.Spec{Flavor: rma.Dynamic, Unit: 1}))
		err := errors.Join(w.Attach(mem.PointerTo(&memory[0]), 1, 0), w.Fence(ctx, true), w.LockAll(ctx, false))
		get := func(disp int) *access.Access {
			return &access.Access{Kind: access.Get, Done: access.OnRequest, Dst: datatype.Bytes(make([]byte, 1)), Rank: peer, Disp: disp}
		}
		for range 100 {
			bad := testkit.Must(w.Issue(ctx, get(5)))
			flushed := w.Flush(ctx, peer, true)
			_, refused := bad.Wait(ctx)
			err = errors.Join(err, flushed, expect(refused, fault.Range), w.Defer(ctx, get(5)))
			good := testkit.Must(w.Issue(ctx, get(0)))
			_, fetched := good.Wait(ctx)
			err = errors.Join(err, fetched, expect(w.Flush(ctx, peer, true), fault.Range))
		}
		return errors.Join(err, w.UnlockAll(ctx), w.Free(ctx))
	})
}
