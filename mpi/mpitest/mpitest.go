// Package mpitest runs a function on several ranks under plain "go test".
//
//	func TestSum(t *testing.T) {
//		mpitest.Run(t, 4, func(t testing.TB, c *mpi.Comm) {
//			sum, err := mpi.AllreduceValue(t.Context(), c, 1, mpi.Sum)
//			if err != nil || sum != 4 {
//				t.Errorf("got %d, %v", sum, err)
//			}
//		})
//	}
//
// Each rank's t labels its output with the rank. One rank's Fatal cancels t.Context on
// the others, and so does a test that is about to time out, which first prints what
// each rank waits for. A request that a rank leaks, or a message that it never receives,
// fails the test. The transport follows the environment, as in any program.
package mpitest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/mpi"
)

const (
	// Timeout is how long the ranks of one Run or Exec may take, unless the test
	// binary's own -timeout comes first.
	Timeout = 5 * time.Minute
	// windUp is the time that the ranks get to return and finalize after that.
	windUp = 10 * time.Second
)

// Run calls f on n ranks that are goroutines of this process, and waits for them. The
// race detector and coverage see all of them.
func Run(t *testing.T, n int, f func(t testing.TB, c *mpi.Comm)) {
	t.Helper()
	if isRank {
		return
	}
	if n < 1 {
		t.Fatalf("mpitest: %d ranks", n)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var ranks sync.WaitGroup
	job := make(watchedJob, n)
	timer := time.AfterFunc(timeLeft(t), func() {
		// A rank that ignores its context would keep the test's log from ever being shown.
		fmt.Fprintf(os.Stderr, "mpitest: %s: %s\n%s", t.Name(), timeoutText, job.explain())
		cancel(errTimeout)
	})
	defer timer.Stop()
	for rank, member := range pmi.Local(n) {
		r := &rankT{TB: t, rank: rank, ctx: ctx, stopOthers: cancel}
		staged := session.WithFixture(ctx, session.Fixture{Job: member, Opened: job[rank].device.Store})
		ranks.Go(func() { job[rank].watch(func() { r.run(staged, f) }) })
	}
	ranks.Wait()
	if errors.Is(context.Cause(ctx), errTimeout) {
		t.Error(errTimeout)
	}
	if t.Failed() {
		t.FailNow()
	}
}

const timeoutText = "the ranks did not finish in time"

var errTimeout = errors.New("mpitest: " + timeoutText)

// timeLeft returns how long ranks that start now may take.
func timeLeft(t *testing.T) time.Duration {
	deadline, ok := t.Deadline()
	if !ok {
		return Timeout
	}
	left := time.Until(deadline)
	return min(Timeout, left-min(windUp, left/4))
}

// run is a rank's life.
func (r *rankT) run(ctx context.Context, f func(testing.TB, *mpi.Comm)) {
	s, err := mpi.Open(ctx, nil)
	if err != nil {
		r.Fatal(err)
	}
	r.world, r.rank = s.World(), s.World().Rank()
	defer func() {
		// The goodbye needs no help from the others' code, so it is worth trying after a failure.
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), windUp)
		defer cancel()
		if err := s.Close(closing); err != nil && ctx.Err() == nil {
			r.Error(err)
		}
	}()
	defer r.cleanUp()
	defer func() {
		if value := recover(); value != nil {
			r.Errorf("panic: %v\n\n%s", value, debug.Stack())
			r.stopOthers(fmt.Errorf("rank %d panicked", r.rank))
		}
	}()
	f(r, s.World())
}
