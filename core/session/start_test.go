package session_test

import (
	"context"
	"errors"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/shmmod"
)

// A quitter passes so many barriers with the others, and fails the last of them all the same.
type quitter struct {
	pmi.Job
	barriers *int
}

var errQuit = errors.New("it has quit")

func (q quitter) Barrier(ctx context.Context) error {
	err := q.Job.Barrier(ctx)
	if *q.barriers--; *q.barriers == 0 {
		return errQuit
	}
	return err
}

func TestARankThatLeavesDuringTheStartHoldsUpNobody(t *testing.T) {
	const ranks, lastBarrier = 3, 3
	ctx := testkit.Context(t)
	for leaver := range ranks {
		for barriers := 1; barriers <= lastBarrier; barriers++ {
			before := testkit.Held()
			testkit.Each(t, pmi.Local(ranks), func(rank int, job pmi.Job) error {
				if rank == leaver {
					job = quitter{job, new(barriers)}
				}
				s, err := session.Open(session.WithFixture(ctx, session.Fixture{Job: job, Nearby: true}), session.Config{})
				if (err == nil) != (rank != leaver && barriers == lastBarrier) {
					t.Errorf("rank %d left at barrier %d, and rank %d got %v", leaver, barriers, rank, err)
				}
				if err != nil {
					return nil //nolint:nilerr // it has been judged
				}
				if _, err := s.Device.World().Recv(ctx, datatype.Buffer{}, leaver, 0); !errors.Is(err, fault.ProcFailed) {
					t.Errorf("a receive from rank %d, which has left, gave %v", leaver, err)
				}
				return s.Close(ctx)
			})
			if err := testkit.Settle(before); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestRanksOnOneHostStartConnected(t *testing.T) {
	if !shmmod.Supported {
		t.Skip("there is no shared memory")
	}
	t.Setenv("METHANE_SHM", "1")
	ctx := testkit.Context(t)
	for ranks, peers := range map[int]int{2: 1, 5: 4, 20: tune.StartPeers} {
		sessions := make([]*session.Session, ranks)
		testkit.Each(t, pmi.Local(ranks), func(rank int, job pmi.Job) (err error) {
			fixture := session.Fixture{Job: job, Nearby: true}
			sessions[rank], err = session.Open(session.WithFixture(ctx, fixture), session.Config{})
			return err
		})
		if !testkit.Eventually(func() bool { return ch4.TakeCensus().Connections == ranks*peers }) {
			t.Errorf("%d ranks hold %+v, want %d connections each", ranks, ch4.TakeCensus(), peers)
		}
		testkit.Each(t, sessions, func(_ int, s *session.Session) error { return s.Close(ctx) })
	}
}
