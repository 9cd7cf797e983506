package mpi_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func TestEverythingThatDependsOnADeadRankFails(t *testing.T) {
	mpitest.Exec(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		switch c.Rank() {
		case 2:
			noError(t, second(c.Probe(ctx, 0, 2)))
			mpitest.Crash(t)
		case 1: // it has never talked to rank 2
			noError(t, second(mpi.Recv[int](ctx, c, nil, 0, 0)))
			wantError(t, second(c.Probe(ctx, mpi.AnySource, 0)), mpi.ErrProcFailed, "from rank 2")
			noError(t, mpi.SendValue(ctx, c, 7, 0, 0))
		case 0:
			reqs := []mpi.Request{
				mpi.Irecv[int](c, nil, 2, 0), mpi.Irecv[int](c, nil, mpi.AnySource, 0),
				mpi.Isend(c, make([]byte, rendezvousBytes), 2, 1), mpi.Issend[int](c, nil, 2, 2),
			}
			for i := range reqs {
				_, err := reqs[i].Wait(ctx)
				wantError(t, err, mpi.ErrProcFailed, "rank 2 (", ", pid ")
				if failed, _ := errors.AsType[*mpi.OpError](err); failed.Peer.WorldRank != 2 {
					t.Errorf("blames %+v", failed.Peer)
				}
			}
			wantError(t, mpi.SendValue(ctx, c, 1, 2, 0), mpi.ErrProcFailed)
			// A wildcard reports each death once, and the living can still talk.
			noError(t, mpi.Send[int](ctx, c, nil, 1, 0))
			if got, _, err := mpi.RecvValue[int](ctx, c, mpi.AnySource, 0); got != 7 || err != nil {
				t.Errorf("got %d, %v", got, err)
			}
		}
		if failed := c.Failed(); !slices.Equal(failed, []int{2}) {
			t.Errorf("failed: %v", failed)
		}
		noError(t, second(c.Agree(ctx, true)))
		wantError(t, c.Barrier(ctx), mpi.ErrProcFailed)
	})
}

func TestRevocationReachesEverybodyWithItsCause(t *testing.T) {
	mpitest.Run(t, 5, func(t testing.TB, c *mpi.Comm) {
		if c.Rank() == 0 {
			c.Revoke(errors.New("bad input"))
		}
		// Each waits for a rank that leaves as soon as it knows.
		wantError(t, second(c.Probe(t.Context(), max(c.Rank()-1, 0), 0)), mpi.ErrRevoked, "by rank 0: bad input")
		wantError(t, mpi.SendValue(t.Context(), c, 1, 0, 0), mpi.ErrRevoked)
	})
}

func TestAgreeIsTheAndOfAllVotes(t *testing.T) {
	mpitest.Run(t, 4, func(t testing.TB, c *mpi.Comm) {
		c.Revoke(nil)
		for dissenter := range 5 {
			if agreed, err := c.Agree(t.Context(), c.Rank() != dissenter); agreed != (dissenter == 4) || err != nil {
				t.Errorf("with rank %d against: %v, %v", dissenter, agreed, err)
			}
		}
	})
}

func TestSurvivorsAgreeAndShrinkWhileRanksDieAtRandom(t *testing.T) {
	for seed := range uint64(testkit.Repeats(400) / 4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			mpitest.Exec(t, 5, func(t testing.TB, c *mpi.Comm) {
				ctx, random := t.Context(), rand.New(rand.NewPCG(seed, 0))
				victims, me := random.Perm(5)[:2], c.Rank()
				noError(t, testkit.Talk(ctx, c, 8))
				noError(t, second(c.Agree(ctx, true)))
				for _, victim := range victims {
					delay := time.Duration(random.IntN(3000)) * time.Microsecond
					if victim == me {
						time.AfterFunc(delay, func() { mpitest.Crash(t) })
					}
				}
				for c.Size() > 3 {
					_, err := mpi.AllreduceValue(ctx, c, 1, mpi.Sum)
					if err != nil && !errors.Is(err, mpi.ErrProcFailed) {
						t.Fatal(err)
					}
					fine, err := c.Agree(ctx, err == nil)
					noError(t, err)
					if !fine || random.IntN(3) == 0 {
						c, err = c.Shrink(ctx)
						noError(t, err)
					}
				}
				if sum, err := mpi.AllreduceValue(ctx, c, me, mpi.Sum); sum != 10-victims[0]-victims[1] || err != nil {
					t.Errorf("the survivors' ranks add up to %d, %v, without %v", sum, err, victims)
				}
			})
		})
	}
}
