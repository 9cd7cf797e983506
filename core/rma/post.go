package rma

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// groups is the state of the epochs that involve some ranks only:
//
//	Post, to each origin   ->   Start
//	Wait                   <-   Complete, after a flush
//
// Post starts the receives too, so that Complete never waits for Wait.
type groups struct {
	access  sync.Mutex // held through Start and Complete
	targets []int

	exposure sync.Mutex // held through Post, Wait and Test
	exposed  atomic.Bool
	requests []ch4.Request
	failure  error // of the first of them that failed
}

var errExposed = fault.Epoch.Errorf("a post has not been waited for")

// abandon collects the requests of a window that is revoked.
func (g *groups) abandon() {
	g.exposure.Lock()
	defer g.exposure.Unlock()
	for i := range g.requests {
		_, _ = g.requests[i].Finish(context.Background()) // which fails with the revocation
	}
	g.exposed.Store(false)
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
	_, err := w.target(w.me)
	return err
}

// Post exposes this rank's part to the given origins, until Wait or Test.
func (w *Window) Post(origins []int) error {
	if err := w.checkGroup(origins); err != nil {
		return err
	}
	g := &w.groups
	if g.exposed.Swap(true) {
		return errExposed
	}
	g.exposure.Lock()
	defer g.exposure.Unlock()
	g.requests, g.failure = g.requests[:0], nil
	for _, origin := range origins {
		g.requests = append(g.requests, w.comm.Isend(datatype.Buffer{}, origin, tagPost))
	}
	for _, origin := range origins {
		g.requests = append(g.requests, w.comm.Irecv(datatype.Buffer{}, origin, tagComplete))
	}
	return nil
}

// Start opens the given parts, once their ranks have posted to this one.
func (w *Window) Start(ctx context.Context, targets []int) error {
	if err := cmp.Or(ctx.Err(), w.checkGroup(targets)); err != nil {
		return err
	}
	if err := w.claim(started, anyAccess); err != nil {
		return err
	}
	g := &w.groups
	g.access.Lock()
	defer g.access.Unlock()
	g.targets = append(g.targets[:0], targets...)
	for _, rank := range targets {
		if _, err := w.comm.Recv(ctx, datatype.Buffer{}, rank, tagPost); err != nil {
			defer w.endStart()
			return w.fail("start", err) // or the targets that have posted would wait for ever
		}
		w.targets[rank].grant.Store(posted)
	}
	return nil
}

func (w *Window) endStart() {
	for _, rank := range w.groups.targets {
		w.targets[rank].grant.Store(closed)
	}
	w.epochs.And(^uint64(started))
}

// Complete completes the accesses since Start, and tells their targets.
func (w *Window) Complete(ctx context.Context) (err error) {
	g := &w.groups
	g.access.Lock()
	defer g.access.Unlock()
	if !w.epochs.has(started) {
		return w.misuse("there is no start to complete")
	}
	if !w.direct {
		err = w.flushEach(ctx, true, w.isOpen)
	}
	for _, rank := range g.targets {
		err = cmp.Or(err, w.interrupted(ctx, w.comm.Send(ctx, datatype.Buffer{}, rank, tagComplete)))
	}
	w.endStart()
	return err
}

// Wait returns when the origins of Post have all completed. If ctx ends first, the
// exposure goes on.
func (w *Window) Wait(ctx context.Context) error {
	_, err := w.endExposure(func(r *ch4.Request) error {
		_, err := r.Wait(ctx)
		return err
	})
	return err
}

// Test is Wait without the waiting.
func (w *Window) Test() (done bool, err error) {
	return w.endExposure(func(r *ch4.Request) error {
		_, _, err := r.Test()
		return err
	})
}

// endExposure tries to collect each of the exposure's requests.
func (w *Window) endExposure(collect func(*ch4.Request) error) (done bool, _ error) {
	g := &w.groups
	if !g.exposure.TryLock() {
		return false, w.misuse("another goroutine is posting or waiting")
	}
	defer g.exposure.Unlock()
	if !g.exposed.Load() {
		return false, w.misuse("there is no post to wait for")
	}
	for i := range g.requests {
		err := collect(&g.requests[i])
		if g.requests[i].Live() {
			return false, err
		}
		g.failure = cmp.Or(g.failure, err)
	}
	g.exposed.Store(false)
	return true, w.interrupted(context.Background(), g.failure)
}
