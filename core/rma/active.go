package rma

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// Active target synchronization is the same for every backend. A fence is a flush of all targets
// and then a barrier. The general form (PSCW) sends two empty messages for each pair:
//
//	target                origin
//	Post      -------->   Start
//	Wait      <--------   Complete, after a flush
//
// Post starts the receives too, so that Complete never waits for Wait.
var tagPost, tagComplete = ch4.Service.Tag(0), ch4.Service.Tag(1)

// A startEpoch is the access epoch between Start and Complete.
type startEpoch struct {
	mu    sync.Mutex // held through Start and Complete
	ranks []int
}

// An exposureEpoch lasts from Post until Wait or Test.
type exposureEpoch struct {
	mu       sync.Mutex // held through Post, Wait and Test
	open     atomic.Bool
	requests []ch4.Request
	failure  error // of the first of them that failed
}

var errExposed = fault.Epoch.Errorf("a post has not been waited for")

// checkNoEpoch returns an error if any epoch but a fence's is open.
func (w *Window) checkNoEpoch() error {
	err := w.epochs.check(anyAccess | freed)
	if err == nil && w.exposure.open.Load() {
		return errExposed
	}
	return err
}

// Fence completes every rank's accesses, and is collective. It opens all targets until the
// next fence, unless it is the last (MPI_MODE_NOSUCCEED).
func (w *Window) Fence(ctx context.Context, last bool) error {
	if err := w.checkNoEpoch(); err != nil {
		return err
	}
	err := w.synchronize(ctx)
	if last {
		w.epochs.clear(fenced)
	} else if !w.epochs.has(fenced) {
		w.epochs.set(fenced)
	}
	return err
}

var barrier = coll.Args{Kind: coll.Barrier}

// synchronize completes this rank's accesses, and waits until all other ranks have done the same.
// An access that its target has refused is reported, but is no reason to keep the others waiting.
func (w *Window) synchronize(ctx context.Context) error {
	mem.Fence()
	flushed := w.complete(ctx, true, everyTarget)
	if flushed != nil && !errors.Is(flushed, fault.Range) {
		return w.epochs.fail("fence", flushed)
	}
	if err := w.comm.Do(ctx, &barrier); err != nil {
		return w.epochs.fail("fence", err)
	}
	return flushed
}

func (w *Window) checkGroup(ranks []int) error {
	if !slices.IsSorted(ranks) {
		ranks = slices.Clone(ranks)
		slices.Sort(ranks)
	}
	for i, rank := range ranks {
		if _, err := w.target(rank); err != nil {
			return err
		}
		if i > 0 && rank == ranks[i-1] {
			return fault.Rank.Errorf("%d is listed twice", rank)
		}
	}
	return w.epochs.check(freed)
}

// Start opens the given targets, once they have posted to this rank.
func (w *Window) Start(ctx context.Context, ranks []int) error {
	if err := cmp.Or(ctx.Err(), w.checkGroup(ranks)); err != nil {
		return err
	}
	if err := w.epochs.claim(startClaimed, anyAccess); err != nil {
		return err
	}
	w.started.mu.Lock()
	defer w.started.mu.Unlock()
	w.started.ranks = append(w.started.ranks[:0], ranks...)
	for _, rank := range ranks {
		if _, err := w.comm.Recv(ctx, datatype.Buffer{}, rank, tagPost); err != nil {
			defer w.endStart()
			return w.epochs.fail("start", err) // or the targets that have posted would wait for ever
		}
		w.targets[rank].epoch.Store(started)
	}
	return nil
}

// Complete completes the accesses since Start, and tells their targets.
func (w *Window) Complete(ctx context.Context) error {
	w.started.mu.Lock()
	defer w.started.mu.Unlock()
	if !w.epochs.has(startClaimed) {
		return w.epochs.misuse("there is no start to complete")
	}
	defer w.endStart()
	err := w.complete(ctx, true, w.epochs.opens)
	for _, rank := range w.started.ranks {
		sent := w.comm.Send(ctx, datatype.Buffer{}, rank, tagComplete)
		err = cmp.Or(err, w.epochs.interrupted(ctx, sent))
	}
	return err
}

func (w *Window) endStart() {
	for _, rank := range w.started.ranks {
		w.targets[rank].epoch.Store(closed)
	}
	w.epochs.clear(startClaimed)
}

// Post exposes this rank's part to the given origins, until Wait or Test.
func (w *Window) Post(origins []int) error {
	if err := w.checkGroup(origins); err != nil {
		return err
	}
	x := &w.exposure
	if x.open.Swap(true) {
		return errExposed
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.requests, x.failure = x.requests[:0], nil
	for _, origin := range origins {
		x.requests = append(x.requests, w.comm.Isend(datatype.Buffer{}, origin, tagPost))
	}
	for _, origin := range origins {
		x.requests = append(x.requests, w.comm.Irecv(datatype.Buffer{}, origin, tagComplete))
	}
	return nil
}

// Wait returns when the origins of Post have all completed. If ctx ends first, the
// exposure epoch goes on.
func (w *Window) Wait(ctx context.Context) error {
	_, err := w.endExposure(ctx, true)
	return err
}

// Test is Wait without the waiting.
func (w *Window) Test() (bool, error) { return w.endExposure(context.Background(), false) }

// endExposure tries to collect each of the epoch's requests, and closes the epoch if it has got them all.
func (w *Window) endExposure(ctx context.Context, wait bool) (done bool, err error) {
	x, e := &w.exposure, &w.epochs
	if !x.mu.TryLock() {
		return false, e.misuse("another goroutine is posting or waiting")
	}
	defer x.mu.Unlock()
	if !x.open.Load() {
		return false, e.misuse("there is no post to wait for")
	}
	for i := range x.requests {
		if wait {
			_, err = x.requests[i].Wait(ctx)
		} else {
			_, _, err = x.requests[i].Test()
		}
		if x.requests[i].Live() {
			return false, err
		}
		x.failure = cmp.Or(x.failure, err)
	}
	x.open.Store(false)
	return true, e.interrupted(context.Background(), x.failure)
}
