package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// These tests bring two things together that are each tested elsewhere.

func allDup(t *testing.T, comms []*mpi.Comm) []*mpi.Comm {
	return allDerive(t, comms, func(ctx context.Context, _ int, c *mpi.Comm) (*mpi.Comm, error) { return c.Dup(ctx) })
}

func TestManyLargeReceivesAreAnsweredThroughAFullLink(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, small := range []int{2046, 2047, 2048, 3071} {
		ctx, a, b := twoRanks(t)
		allTalk(t, []*mpi.Comm{a, b})
		const large, size = 100, 32 << 10
		out, in := make([]byte, size), make([]byte, large*size)
		var ofA, ofB []mpi.Request
		for i := range large {
			ofB = append(ofB, mpi.Isend(b, out, 0, mpi.Tag(i)))
		}
		for range small {
			ofB = append(ofB, mpi.Irecv(b, make([]byte, 8), 0, 0))
		}
		noError(t, second(a.Probe(ctx, 1, large-1)))
		for range small {
			ofA = append(ofA, mpi.Isend(a, out[:8], 1, 0))
		}
		for i := range large {
			ofA = append(ofA, mpi.Irecv(a, in[i*size:][:size], 1, mpi.Tag(i)))
		}
		noError(t, errors.Join(mpi.WaitAll(ctx, ofA, nil), mpi.WaitAll(ctx, ofB, nil)))
	}
}

func TestEveryMismatchThatWouldHangIsFound(t *testing.T) {
	if testing.Short() {
		t.Skip("each round waits for a second")
	}
	ctx, worlds := testkit.Context(t), testkit.Cluster(t, []int{0, 1}, nil)
	for range 4 {
		testkit.Each(t, allDup(t, worlds), func(rank int, c *mpi.Comm) error {
			if err := mpi.Bcast(ctx, c, make([]int, 1), 1-rank); !errors.Is(err, mpi.ErrMismatch) {
				return fmt.Errorf("got %v", err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
}

func TestASendAbandonedOnAClosedCommunicatorStillRevokesIt(t *testing.T) {
	ctx, a, b := twoRanks(t)
	sending, abandon := context.WithCancel(ctx)
	sent := make(chan error)
	go func() { sent <- mpi.Send(sending, a, make([]byte, rendezvousBytes), 1, 0) }()
	noError(t, errors.Join(second(b.Probe(ctx, 0, 0)), a.Close()))
	abandon()
	wantError(t, <-sent, context.Canceled)
	wantError(t, second(mpi.Recv(ctx, b, make([]byte, rendezvousBytes), 0, 0)), mpi.ErrRevoked)
}

func TestARankThatGivesUpOnAgreeStillPlaysItsPart(t *testing.T) {
	ctx, a, b := twoRanks(t)
	wantError(t, second(a.Agree(expired(t), false)), context.DeadlineExceeded)
	if agreed, err := b.Agree(ctx, true); agreed || err != nil {
		t.Errorf("got %v, %v", agreed, err)
	}
	wantShapes(t, allDerive(t, []*mpi.Comm{a, b}, func(ctx context.Context, _ int, c *mpi.Comm) (*mpi.Comm, error) { return c.Shrink(ctx) }),
		"0/2+0 1/2+0")
}

func TestASessionMakesCommunicatorsAfterOneHasTimedOut(t *testing.T) {
	ctx, a, b := twoRanks(t)
	wantError(t, second(a.Session().Comm(expired(t), mpi.PsetWorld, "x")), context.DeadlineExceeded)
	half, err := b.Session().Comm(ctx, mpi.PsetWorld, "x")
	noError(t, err)
	wantError(t, second(half.Probe(ctx, 0, 0)), mpi.ErrRevoked)
	for pset, want := range map[string]string{mpi.PsetSelf: "0/1+0 0/1+0", mpi.PsetWorld: "0/2+0 1/2+0"} {
		wantShapes(t, allDerive(t, []*mpi.Comm{a, b}, func(ctx context.Context, _ int, c *mpi.Comm) (*mpi.Comm, error) {
			return c.Session().Comm(ctx, pset, "x")
		}), want)
	}
}

func TestDisconnectReportsAReceiveFromThisRank(t *testing.T) {
	ctx, a, _ := twoRanks(t)
	recv := mpi.Irecv[int](a, nil, 0, 4)
	wantError(t, a.Disconnect(ctx), mpi.ErrRequest, "recv request from rank 0 tag 4")
	wantError(t, second(recv.Wait(ctx)), mpi.ErrClosed)
}

func TestFinalizeEndsAConnect(t *testing.T) {
	ctx, listeners, client := testkit.Context(t), listenAll(t, testkit.Job(t, 1, nil)), testkit.Job(t, 1, nil)[0]
	closed := make(chan error)
	time.AfterFunc(50*time.Millisecond, func() { closed <- client.Session().Close(ctx) })
	wantError(t, second(client.Connect(ctx, 0, listeners[0].Port())), mpi.ErrClosed)
	noError(t, <-closed)
}

func TestRevocationEndsAnAcceptAtItsRoot(t *testing.T) {
	for ranks := 1; ranks <= 2; ranks++ {
		ctx, server := testkit.Context(t), testkit.Job(t, ranks, nil)
		listeners := listenAll(t, server)
		time.AfterFunc(50*time.Millisecond, func() { server[0].Revoke(nil) })
		testkit.Each(t, listeners, func(_ int, l *mpi.Listener) error {
			if _, err := l.Accept(ctx); !errors.Is(err, mpi.ErrRevoked) {
				return fmt.Errorf("got %v", err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
}

func TestDisconnectAfterAFinalizeThatCouldNotWait(t *testing.T) {
	sides := connectJobs(t, testkit.Job(t, 1, nil), testkit.Job(t, 1, nil))
	allTalk(t, sides[:]...)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, sides[1][0].Session().Close(ended), context.Canceled)
	noError(t, sides[1][0].Disconnect(testkit.Context(t)))
}

func TestAWildcardFailsAfterEverybodyHasLeftHoweverItIsAwaited(t *testing.T) {
	ctx, a, b := twoRanks(t)
	noError(t, b.Session().Close(ctx))
	selected, tested := mpi.Irecv[int](a, nil, mpi.AnySource, 0), mpi.Irecv[int](a, nil, mpi.AnySource, 0)
	done := selected.Done()
	var err error
	testkit.Eventually(func() (ended bool) {
		_, ended, err = tested.Test()
		return ended
	})
	wantError(t, err, mpi.ErrProcFailed)
	select {
	case <-done:
	case <-ctx.Done():
	}
	wantError(t, second(selected.Wait(ctx)), mpi.ErrProcFailed)
}

func TestAMatchedMessageKeepsNoConnectionToAPeerThatHasLeft(t *testing.T) {
	ctx, sides := testkit.Context(t), connectJobs(t, testkit.Job(t, 1, nil), testkit.Job(t, 1, nil))
	noError(t, mpi.SendValue(ctx, sides[1][0], 7, 0, 0))
	msg, _, err := sides[0][0].Mprobe(ctx, 0, 0)
	noError(t, errors.Join(err, sides[1][0].Disconnect(ctx)))
	if !testkit.Eventually(func() bool { return ch4.TakeCensus().Connections == 0 }) {
		t.Errorf("%+v", ch4.TakeCensus())
	}
	in := make([]int, 1)
	if _, err := mpi.Mrecv(ctx, &msg, in); in[0] != 7 || err != nil {
		t.Errorf("got %v, %v", in, err)
	}
}
