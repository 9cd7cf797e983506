package rma

import (
	"cmp"
	"context"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/internal/fault"
)

// An exposure is the messages of a post: one to each origin, and one back when it completes.
type exposure struct {
	requests []ch4.Request
	err      error // of the first that failed
}

func (w *Window) checkGroup(ranks []int) error {
	sorted := slices.Sorted(slices.Values(ranks))
	for i, rank := range sorted {
		if _, err := w.target(rank); err != nil {
			return err
		}
		if i > 0 && rank == sorted[i-1] {
			return fault.Rank.Errorf("%d is listed twice", rank)
		}
	}
	return nil
}

// Post exposes this rank's part to the given origins, until Wait or Test.
func (w *Window) Post(origins []int) error {
	if err := w.checkGroup(origins); err != nil {
		return err
	}
	return w.change(func() error {
		if w.exposure != nil {
			return errExposed
		}
		w.exposure = &exposure{requests: make([]ch4.Request, 0, 2*len(origins))}
		for _, origin := range origins {
			w.exposure.requests = append(w.exposure.requests,
				w.comm.Irecv(datatype.Buffer{}, origin, tagComplete), w.comm.Isend(datatype.Buffer{}, origin, tagPost))
		}
		return nil
	})
}

// Start opens the given parts, once their ranks have posted to this one.
func (w *Window) Start(ctx context.Context, targets []int) error {
	if err := cmp.Or(ctx.Err(), w.checkGroup(targets)); err != nil {
		return err
	}
	if err := w.change(func() error {
		if err := w.anyAccessConflict(); err != nil {
			return err
		}
		w.started = append(make([]int, 0, len(targets)), targets...)
		return nil
	}); err != nil {
		return err
	}
	for _, rank := range targets {
		if _, err := w.comm.Recv(ctx, datatype.Buffer{}, rank, tagPost); err != nil {
			w.comm.RevokeAfter("start", err) // or the targets that have posted would wait for ever
			_, _ = w.endStart()
			return err
		}
		w.targets[rank].open.Store(true)
	}
	return nil
}

func (w *Window) endStart() (targets []int, err error) {
	err = w.change(func() error {
		if targets, w.started = w.started, nil; targets == nil {
			return fault.Epoch.Errorf("there is no start to complete")
		}
		for _, rank := range targets {
			w.targets[rank].open.Store(false)
		}
		return nil
	})
	return targets, err
}

// Complete completes the accesses since Start, and tells their targets.
func (w *Window) Complete(ctx context.Context) error {
	targets, err := w.endStart()
	if err != nil {
		return err
	}
	err = w.flushAll(ctx, true)
	for _, rank := range targets {
		err = cmp.Or(err, w.interrupted(ctx, w.comm.Send(ctx, datatype.Buffer{}, rank, tagComplete)))
	}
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
func (w *Window) endExposure(collect func(*ch4.Request) error) (done bool, err error) {
	var e *exposure
	if err := w.change(func() error {
		if e, w.exposure = w.exposure, nil; e == nil {
			return fault.Epoch.Errorf("there is no post to wait for")
		}
		return nil
	}); err != nil {
		return false, err
	}
	for i := range e.requests {
		failure := collect(&e.requests[i])
		if e.requests[i].Live() {
			return false, cmp.Or(failure, w.change(func() error {
				w.exposure = e
				return nil
			}))
		}
		e.err = cmp.Or(e.err, failure)
	}
	return true, e.err
}
