package rma_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/construct"
	"github.com/methane/methane/core/rma"
	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/op"
)

// In a trial, the ranks make a window, go through random epochs and free it, while one of them
// is interrupted at a random moment. They carry on after errors, as a careless program would,
// and whatever a call gives without an error must be right.
//
// Each part is made of areas, which hold ramps: x, x+1, x+2 and so on, or else zeros.
const (
	fenceArea   = iota // written between fences by the previous rank
	postArea           // likewise, between a start and its completion
	lockArea           // written by anybody, under an exclusive lock
	privateArea        // and above: one for each origin

	trialRanks  = 3
	trialEpochs = 12
)

// An interruption is given the ways to end a trial's context, and to revoke what it is using.
type interruption func(cancel, revoke func())

type trial struct {
	seed             uint64
	common, own      *rand.Rand // the first is the same on all ranks
	me, next, before int
	words, stride    int // of an area
	w                *rma.Window
	local            []int64

	ctx, patient context.Context
	untilBlow    int // calls, on the rank that is interrupted
	blow         func()

	known    [trialRanks][]int64 // this rank's private area at each target, or nil
	returned [][]int64           // buffers that the window has no more right to
	wrong    error
	failure  error // the first of any call
}

func ramp(words int, from int64) []int64 {
	values := make([]int64, words)
	for i := 0; i < words && from != 0; i++ {
		values[i] = from + int64(i)
	}
	return values
}

func (x *trial) check(what string, got, want []int64) {
	if err := same(got, want); err != nil && x.wrong == nil {
		x.wrong = fmt.Errorf("seed %d: %s: %w", x.seed, what, err)
	}
}

// once makes a call, and reports whether it succeeded. A context that has ended is replaced.
func (x *trial) once(call func(context.Context) error) bool {
	if x.untilBlow--; x.untilBlow == 0 {
		x.blow()
	}
	err := call(x.ctx)
	if x.patient.Err() != nil && x.wrong == nil {
		x.wrong = fmt.Errorf("seed %d: a call hangs: %w", x.seed, err)
	}
	if err != nil && x.ctx.Err() != nil {
		x.ctx = x.patient
	}
	if x.failure == nil {
		x.failure = err
	}
	return err == nil
}

// call is once, and tries again if the context has ended.
func (x *trial) call(call func(context.Context) error) bool {
	before := x.ctx
	return x.once(call) || x.ctx != before && x.once(call)
}

// A flight is an access that has been started.
type flight struct {
	*trial
	src, dst []int64
	ok       bool
	verify   func(fetched []int64) // nil once the buffers are the caller's again
}

// access starts an access to an area, in a random form.
func (x *trial) access(kind access.Kind, code op.Code, rank, area int, src []int64, verify func([]int64)) *flight {
	f := &flight{trial: x, src: slices.Clone(src), dst: make([]int64, x.words), verify: verify}
	a := access.Access{Kind: kind, Src: bufferOf(f.src), Dst: bufferOf(f.dst), Rank: rank, Disp: area * x.words * x.stride}
	if kind == access.CompareAndSwap {
		a.Src, a.Dst, a.Compare = bufferOf(f.src[:1]), bufferOf(f.dst[:1]), mem.PointerTo(&f.src[1])
	} else if x.stride > 1 {
		a.Layout, a.Count = testkit.Must(datatype.Basic(8, 8).Resized(0, 8*x.stride)), x.words
	}
	if kind == access.Accumulate || kind == access.GetAccumulate {
		a.Op = op.Predefined(code, datatype.Int64)
	}
	switch x.own.IntN(3) {
	case 0:
		f.ok = x.call(func(ctx context.Context) error { return x.w.Defer(ctx, &a) })
		return f
	case 1:
		f.ok = x.call(func(ctx context.Context) error { return x.w.Do(ctx, &a) })
	default:
		a.Done = access.OnRequest
		request, err := x.w.Issue(context.Background(), &a)
		f.ok = err == nil && x.call(func(ctx context.Context) error {
			if request.Live() {
				_, err = request.Wait(ctx)
			}
			return err
		})
	}
	f.land(true)
	return f
}

// land follows the call that completes an access. It reuses the buffers at once, as a program may.
func (f *flight) land(completed bool) (ok bool) {
	f.ok = f.ok && completed
	if f.verify != nil {
		if f.ok {
			f.verify(f.dst)
		}
		f.verify = nil
		f.reuse(f.src, f.dst)
	}
	return f.ok
}

func (x *trial) reuse(buffers ...[]int64) {
	for _, buffer := range buffers {
		clear(buffer)
	}
	x.returned = append(x.returned, buffers...)
}

func (x *trial) store(rank, area int, from int64) *flight {
	kind := []access.Kind{access.Put, access.Accumulate, access.GetAccumulate}[x.own.IntN(3)]
	return x.access(kind, op.Replace, rank, area, ramp(x.words, from), func([]int64) {})
}

func (x *trial) load(rank, area int, verify func([]int64)) *flight {
	return x.access([]access.Kind{access.Get, access.GetAccumulate}[x.own.IntN(2)], op.NoOp, rank, area, nil, verify)
}

func (x *trial) wants(what string, from int64) func([]int64) {
	return func(got []int64) { x.check(what, got, ramp(x.words, from)) }
}

func (x *trial) ownArea(area int) []int64 {
	values := make([]int64, x.words)
	for i := range values {
		values[i] = x.local[(area*x.words+i)*x.stride]
	}
	return values
}

func (x *trial) fence(last bool) bool {
	return x.call(func(ctx context.Context) error { return x.w.Fence(ctx, last) })
}

func (x *trial) flush(rank int) bool {
	return x.call(func(ctx context.Context) error {
		if x.own.IntN(2) == 0 {
			return x.w.FlushAll(ctx, true)
		}
		return x.w.Flush(ctx, rank, true)
	})
}

func (x *trial) fenceEpochs(salt int64) {
	x.fence(false)
	stored := x.store(x.next, fenceArea, salt+int64(x.next))
	fenced := x.fence(false)
	stored.land(fenced)
	if fenced {
		x.wants("after a fence", salt+int64(x.me))(x.ownArea(fenceArea))
	}
	x.load(x.before, fenceArea, x.wants("between fences", salt+int64(x.before))).land(x.fence(salt%2 == 0))
}

func (x *trial) postEpoch(salt int64) {
	posted := x.once(func(context.Context) error { return x.w.Post([]int{x.before}) })
	x.call(func(ctx context.Context) error { return x.w.Start(ctx, []int{x.next}) })
	x.store(x.next, postArea, salt).land(x.once(x.w.Complete))
	wait := x.w.Wait
	if x.own.IntN(2) == 0 {
		wait = x.poll
	}
	if x.call(wait) && posted {
		x.wants("after a wait", salt)(x.ownArea(postArea))
	}
}

func (x *trial) poll(ctx context.Context) error {
	for ctx.Err() == nil {
		if done, err := x.w.Test(); done || err != nil {
			return err
		}
		time.Sleep(50 * time.Microsecond)
	}
	return ctx.Err()
}

func (x *trial) lockEpoch(int64) {
	rank, exclusive := x.own.IntN(2), x.own.IntN(3) > 0
	x.call(func(ctx context.Context) error { return x.w.Lock(ctx, rank, exclusive, false) })
	last := x.load(rank, lockArea, func(got []int64) { x.wants("under a lock", got[0])(got) })
	if exclusive {
		last.land(x.flush(rank))
		salt := 1 + x.own.Int64N(1<<40)
		if last = x.store(rank, lockArea, salt); x.own.IntN(2) == 0 && last.land(x.flush(rank)) {
			last = x.load(rank, lockArea, x.wants("under an exclusive lock", salt))
		}
	}
	last.land(x.once(func(ctx context.Context) error { return x.w.Unlock(ctx, rank) }))
}

func (x *trial) lockAllEpoch(salt int64) {
	x.call(func(ctx context.Context) error { return x.w.LockAll(ctx, salt%2 == 0) })
	for range 3 {
		x.updatePrivately(x.own.IntN(trialRanks), ramp(x.words+1, salt))
	}
	x.once(x.w.UnlockAll)
}

func (x *trial) updatePrivately(rank int, operands []int64) {
	old, fetches := x.known[rank], x.words
	if old == nil {
		return
	}
	kind, next := access.Kind(x.own.IntN(int(access.CompareAndSwap)+1)), slices.Clone(old)
	operands = operands[:x.words]
	switch kind {
	case access.Put:
		next, fetches = operands, 0
	case access.Accumulate:
		fetches = 0
		fallthrough
	case access.GetAccumulate:
		for i := range next {
			next[i] += operands[i]
		}
	case access.CompareAndSwap:
		operands, next[0], fetches = []int64{operands[0], old[0]}, operands[0], 1
	case access.Get:
	}
	f := x.access(kind, op.Sum, rank, privateArea+x.me, operands, func(got []int64) { x.check("fetched", got[:fetches], old[:fetches]) })
	x.known[rank] = next
	if !f.land(x.flush(rank)) {
		x.known[rank] = nil
	}
}

// open makes the window, and reports whether this rank has it.
func (x *trial) open(c *coll.Comm) bool {
	x.local = make([]int64, (privateArea+trialRanks)*x.words*x.stride)
	memory := bufferOf(x.local)
	spec := rma.Spec{Flavor: rma.Flavor(x.seed % 4), Base: memory.Base, Size: memory.Size, Unit: 8}
	if spec.Flavor == rma.Dynamic {
		spec.Size = 0
	}
	if !x.once(func(ctx context.Context) (err error) {
		x.w, err = rma.New(ctx, c, spec)
		return err
	}) {
		return false
	}
	base, _, _, _ := x.w.Part(x.me)
	if spec.Flavor == rma.Dynamic {
		x.wrong = x.w.Attach(memory.Base, memory.Size, 0)
	} else {
		x.local = mem.Slice[int64](base, len(x.local))
	}
	return true
}

func (x *trial) close() {
	x.fence(true)
	if x.w.Flavor() == rma.Dynamic {
		x.wrong = errors.Join(x.wrong, x.w.Detach(0))
		x.reuse(x.local)
	}
	x.once(x.w.Free)
	if x.w.Flavor() == rma.User {
		x.reuse(x.local)
	}
}

// runTrial is collective. Without an interruption, no call may fail.
func runTrial(patient context.Context, world *coll.Comm, seed uint64, interrupt interruption) (*trial, error) {
	made, err := construct.Dup(patient, world, "trial")
	if err != nil {
		return nil, err
	}
	defer made.Close()
	ctx, cancel := context.WithCancel(patient)
	defer cancel()
	me := world.Rank()
	x := &trial{
		seed: seed, common: rand.New(rand.NewPCG(seed, 0)), own: rand.New(rand.NewPCG(seed, uint64(me+1))),
		me: me, next: (me + 1) % trialRanks, before: (me + trialRanks - 1) % trialRanks, ctx: ctx, patient: patient,
	}
	x.words, x.stride = []int{1, 5, 1500, 40_000}[x.common.IntN(4)], 1+x.common.IntN(4)/3
	for rank := range x.known {
		x.known[rank] = make([]int64, x.words)
	}
	var inUse atomic.Pointer[ch4.Comm]
	inUse.Store(made)
	victim, calls, delay := x.common.IntN(trialRanks), max(x.common.IntN(6*trialEpochs)-4, 1), time.Duration(x.common.IntN(400)-100)*time.Microsecond
	if victim == me && interrupt != nil {
		strike := func() { interrupt(cancel, func() { inUse.Load().Revoke(nil) }) }
		x.untilBlow, x.blow = calls, strike
		if delay > 0 {
			x.blow = func() { time.AfterFunc(delay, strike) }
		}
	}
	// Past this point, a rank that dies cannot fail the others' Dup.
	if _, err := new(construct.Agreement).Agree(patient, made, true); err != nil {
		return nil, err
	}
	if x.open(coll.New(made, false)) {
		inUse.Store(x.w.Comm())
		x.fence(false)
		for range trialEpochs {
			epoch := []func(int64){x.fenceEpochs, x.postEpoch, x.lockEpoch, x.lockAllEpoch}[x.common.IntN(4)]
			epoch(1 + x.common.Int64N(1<<40))
		}
		x.close()
	}
	if interrupt == nil {
		return x, errors.Join(x.wrong, x.failure)
	}
	return x, x.wrong
}

func (x *trial) checkReturnedBuffers() error {
	for _, buffer := range x.returned {
		x.check("a buffer that was written late", buffer, make([]int64, len(buffer)))
	}
	return x.wrong
}

func useNetwork(t *testing.T) {
	t.Setenv("METHANE_SHM", "0")
	t.Setenv("METHANE_NETMOD", "tcp")
}

func TestInterruptedCallsFailOrGiveTheRightBytes(t *testing.T) {
	interruptions := []interruption{nil, func(cancel, _ func()) { cancel() }, func(_, revoke func()) { revoke() }}
	const trialsPerJob = 20 // every flavor with every interruption
	for job := range testkit.Seeds(100) {
		t.Run(fmt.Sprint(job), func(t *testing.T) {
			if job%4 == 3 {
				useNetwork(t)
			}
			ctx := testkit.Context(t)
			testkit.Untyped(t, trialRanks, func(world *coll.Comm) error {
				for seed := job * trialsPerJob; seed < (job+1)*trialsPerJob; seed++ {
					x, err := runTrial(ctx, world, seed, interruptions[(seed%5+1)/2])
					if err == nil {
						err = errors.Join(world.Do(ctx, &coll.Args{Kind: coll.Barrier}), x.checkReturnedBuffers())
					}
					if err != nil {
						world.Revoke(err)
						return err
					}
				}
				return nil
			})
		})
	}
}

func TestCallsFailOrGiveTheRightBytesWhenARankDies(t *testing.T) {
	for seed := range 2 * testkit.Seeds(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if seed%3 == 2 {
				useNetwork(t)
			}
			mpitest.Exec(t, trialRanks, func(t testing.TB, _ *mpi.Comm) {
				ctx := testkit.Context(t)
				s := testkit.Must(session.Open(ctx, session.Config{}))
				x, err := runTrial(ctx, coll.New(s.Device.World(), false), seed, func(_, _ func()) { mpitest.Crash(t) })
				if err = errors.Join(err, s.Close(ctx)); err == nil {
					err = x.checkReturnedBuffers()
				}
				if err != nil {
					t.Error(err)
				}
			})
		})
	}
}
