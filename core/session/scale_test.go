package session_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// A simulatedJob claims to have more ranks than those that run, on other hosts, and
// counts what is asked of the launcher.
type simulatedJob struct {
	pmi.Job
	size     int
	requests *atomic.Int64
}

func (j simulatedJob) Size() int { return j.size }

func (j simulatedJob) Put(key, value string) error {
	j.requests.Add(1)
	return j.Job.Put(key, value)
}

func (j simulatedJob) Get(rank int, key string) (string, error) {
	j.requests.Add(1)
	return j.Job.Get(rank, key)
}

func (j simulatedJob) Barrier(ctx context.Context) error {
	j.requests.Add(1)
	return j.Job.Barrier(ctx)
}

const liveRanks = 2

// A cost is that of all the live ranks together.
type cost struct{ requests, objects, bytes int64 }

// costIn has the live ranks of a job of the given size start, pass a message and finalize.
func costIn(t *testing.T, size int) cost {
	ctx := testkit.Context(t)
	var requests atomic.Int64
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	testkit.Each(t, pmi.Local(liveRanks), func(rank int, job pmi.Job) error {
		s, err := mpi.Open(session.WithFixture(ctx, session.Fixture{Job: simulatedJob{job, size, &requests}}), nil)
		if err != nil {
			return err
		}
		if got := s.World().Size(); got != size {
			t.Errorf("the world has %d ranks, want %d", got, size)
		}
		if rank == 0 {
			err = mpi.Send(ctx, s.World(), []int{1}, 1, 0)
		} else {
			_, err = mpi.Recv(ctx, s.World(), []int{0}, 0, 0)
		}
		return errors.Join(err, s.Close(ctx))
	})
	runtime.ReadMemStats(&after)
	return cost{requests.Load(), int64(after.Mallocs - before.Mallocs), int64(after.TotalAlloc - before.TotalAlloc)}
}

func TestPeersThatAreNeverTalkedToCostAlmostNothing(t *testing.T) {
	t.Setenv("METHANE_IFACE", "lo")
	const few, many = 10, 100_000
	costIn(t, few) // pays for what a process does once
	small, large := costIn(t, few), costIn(t, many)
	t.Logf("among %d ranks: %+v; among %d: %+v", few, small, many, large)

	const strangers = liveRanks * (many - few)
	if large.requests != small.requests {
		t.Errorf("the launcher got %d requests in place of %d", large.requests, small.requests)
	}
	// Goroutines and timers vary a little from run to run.
	if more := large.objects - small.objects; more > strangers/100 {
		t.Errorf("%d more objects were allocated", more)
	}
	if each := float64(large.bytes-small.bytes) / strangers; each > 16 {
		t.Errorf("each peer costs %.1f bytes, want at most 16", each)
	}
}
