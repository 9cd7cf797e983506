package mpi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// rendezvousBytes is past the eager limit of every transport.
const rendezvousBytes = 1 << 20

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Fatalf("got %v, want %v", err, class)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func second[A, B any](_ A, b B) B        { return b }
func third[A, B, C any](_ A, _ B, c C) C { return c }

func twoRanks(t *testing.T) (context.Context, *mpi.Comm, *mpi.Comm) {
	worlds := testkit.Job(t, 2, nil)
	return testkit.Context(t), worlds[0], worlds[1]
}

func expired(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestEverySizeCrossesBetweenEveryPair(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
			for _, n := range []int{0, 1, 32, 33, 4096, 8193, 16384, 16385, 65536, 65537, 1<<20 + 1, 3 << 20} {
				out, in := testkit.Pattern(n, c.Rank()), make([]byte, n)
				for shift := range ranks {
					from := (c.Rank() + ranks - shift) % ranks
					st, err := mpi.Sendrecv(t.Context(), c, out, (c.Rank()+shift)%ranks, in, from, 3)
					if want := (mpi.Status{Source: from, Tag: 3, Count: n, Bytes: n}); err != nil || st != want {
						t.Fatalf("got %+v, %v; want %+v", st, err, want)
					}
					if !bytes.Equal(in, testkit.Pattern(n, from)) {
						t.Fatalf("%d bytes from rank %d are wrong", n, from)
					}
				}
			}
		})
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	ctx, a, _ := twoRanks(t)
	type linked struct {
		ID   int
		Next *int
	}
	one := []int{1}
	wantError(t, mpi.Send(ctx, a, one, -1, 0), mpi.ErrRank, "mpi: rank 0: send tag 0 on world", "-1 is not between 0 and 1")
	wantError(t, mpi.Send(ctx, a, one, 2, 0), mpi.ErrRank)
	wantError(t, mpi.Send(ctx, a, one, mpi.AnySource, 0), mpi.ErrRank)
	wantError(t, mpi.Send(ctx, a, one, 1, mpi.AnyTag), mpi.ErrTag)
	wantError(t, second(mpi.Recv(ctx, a, one, 1, -2)), mpi.ErrTag)
	wantError(t, mpi.Send(ctx, a, []linked{{}}, 1, 0), mpi.ErrType, "Next", "obj")
	wantError(t, mpi.SendValue(ctx, a, "text", 1, 0), mpi.ErrType)
	wantError(t, mpi.Send(ctx, nil, one, 1, 0), mpi.ErrArg)
	wantError(t, second(mpi.Mrecv(ctx, new(mpi.Message), one)), mpi.ErrRequest)
	wantError(t, mpi.WaitAll(ctx, make([]mpi.Request, 2), make([]mpi.Status, 1)), mpi.ErrCount)
	for _, r := range []mpi.Request{mpi.Isend(a, one, 7, 0), mpi.Irecv(a, one, 7, 0)} {
		wantError(t, second(r.Wait(ctx)), mpi.ErrRank)
	}
	noError(t, mpi.Send(ctx, a, one, mpi.ProcNull, 0))
	if st, err := mpi.Recv(ctx, a, one, mpi.ProcNull, 0); err != nil || st != (mpi.Status{Source: mpi.ProcNull, Tag: mpi.AnyTag}) {
		t.Errorf("from ProcNull: %+v, %v", st, err)
	}
}

func TestAWrongReceiveLeavesTheCommunicatorUsable(t *testing.T) {
	ctx, a, b := twoRanks(t)
	for _, n := range []int{8, rendezvousBytes} {
		out := make([]float64, n)
		out[n/4-1], out[n/4] = 1, 2
		sends := []mpi.Request{mpi.Isend(a, out, 1, 0), mpi.Isend(a, out, 1, 0), mpi.Isend(a, out, 1, mpi.MaxTag)}
		in := make([]float64, n)
		st, err := mpi.Recv(ctx, b, in[:n/4], 0, 0)
		wantError(t, err, mpi.ErrTruncate,
			fmt.Sprintf("mpi: rank 1: recv from rank 0 tag 0 on world: message truncated: %d float64 sent, room for %d", n, n/4))
		if st.Count != n/4 || in[n/4-1] != 1 || in[n/4] != 0 {
			t.Errorf("stored %d elements, ending in %v", st.Count, in[n/4-1:n/4+1])
		}
		wantError(t, second(mpi.Recv(ctx, b, make([]int64, n), 0, 0)), mpi.ErrType, "float64 sent, int64 expected")
		if st, err := mpi.Recv(ctx, b, make([]byte, 8*n), 0, mpi.AnyTag); err != nil || st.Count != 8*n || st.Tag != mpi.MaxTag {
			t.Errorf("as bytes: %+v, %v", st, err)
		}
		noError(t, mpi.WaitAll(ctx, sends, nil))
	}
	noError(t, mpi.Send(ctx, a, make([]byte, 9), 1, 0))
	wantError(t, second(mpi.Recv(ctx, b, make([]int32, 4), 0, 0)), mpi.ErrType, "not a whole number")
	noError(t, mpi.Send[int](ctx, a, nil, 1, 0))
	wantError(t, third(mpi.RecvValue[int](ctx, b, 0, 0)), mpi.ErrCount)
}

func TestValuesAppendsAndMatchedProbes(t *testing.T) {
	ctx, a, b := twoRanks(t)
	type particle struct {
		At [3]float32
		ID int16
	}
	noError(t, mpi.SendValue(ctx, a, particle{[3]float32{1, 2, 3}, 4}, 1, 1))
	if got, _, err := mpi.RecvValue[particle](ctx, b, 0, 1); err != nil || got != (particle{[3]float32{1, 2, 3}, 4}) {
		t.Errorf("got %v, %v", got, err)
	}
	long := testkit.Pattern(rendezvousBytes, 1)
	send := mpi.Isend(a, long, 1, 2)
	got, _, err := mpi.RecvAppend(ctx, b, []byte{9}, mpi.AnySource, mpi.AnyTag)
	if err != nil || !bytes.Equal(got, append([]byte{9}, long...)) {
		t.Errorf("appended %d bytes, %v", len(got), err)
	}
	noError(t, second(send.Wait(ctx)))

	noError(t, errors.Join(mpi.SendValue(ctx, a, 1, 1, 3), mpi.SendValue(ctx, a, 2, 1, 3)))
	first, _, err := b.Mprobe(ctx, 0, 3)
	noError(t, err)
	stale, in := first, make([]int, 2)
	noError(t, errors.Join(second(mpi.Recv(ctx, b, in[1:], 0, 3)), second(mpi.Mrecv(ctx, &first, in[:1]))))
	if !slices.Equal(in, []int{1, 2}) {
		t.Errorf("got %v", in)
	}
	wantError(t, second(mpi.Mrecv(ctx, &stale, in)), mpi.ErrRequest)
}

func TestSsendWaitsForItsReceive(t *testing.T) {
	ctx, a, b := twoRanks(t)
	send := mpi.Issend[int](a, nil, 1, 0)
	noError(t, second(b.Probe(ctx, 0, 0)))
	wantError(t, second(send.Wait(expired(t))), context.DeadlineExceeded)
	noError(t, errors.Join(second(mpi.Recv[int](ctx, b, nil, 0, 0)), second(send.Wait(ctx))))
}

func TestRequestsAreValuesWithAGeneration(t *testing.T) {
	ctx, a, b := twoRanks(t)
	in := make([]int, 3)
	reqs := []mpi.Request{{}, mpi.Irecv(b, in[:1], 0, 1), mpi.Irecv(b, in[1:2], 0, 2), mpi.Irecv(b, in[2:], 0, 3)}
	stale, done := reqs[2], reqs[1].Done()
	if i, _, err := mpi.WaitAny(expired(t), reqs); i != -1 || !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("WaitAny = %d, %v", i, err)
	}
	noError(t, mpi.SendValue(ctx, a, 20, 1, 2))
	if i, st, err := mpi.WaitAny(ctx, reqs); i != 2 || st.Tag != 2 || err != nil || reqs[2] != (mpi.Request{}) {
		t.Fatalf("WaitAny = %d, %+v, %v", i, st, err)
	}
	wantError(t, second(stale.Wait(ctx)), mpi.ErrRequest)
	noError(t, mpi.SendValue(ctx, a, 10, 1, 1))
	select {
	case <-done:
	case <-ctx.Done():
		t.Fatal("Done stayed open")
	}
	if reqs[1].Cancel() || !reqs[3].Cancel() {
		t.Error("cancelled a matched receive, or not an unmatched one")
	}
	noError(t, mpi.WaitAll(ctx, reqs, nil))
	if i, _, err := mpi.WaitAny(ctx, reqs); i != -1 || err != nil || !slices.Equal(in, []int{10, 20, 0}) {
		t.Errorf("WaitAny = %d, %v, with %v", i, err, in)
	}
}

func TestWaitAnyMayMixSessions(t *testing.T) {
	ctx, a, b := twoRanks(t)
	reqs := []mpi.Request{mpi.Irecv[int](a, nil, 1, 0), mpi.Irecv[int](b, nil, 0, 0)}
	noError(t, mpi.Send[int](ctx, a, nil, 1, 0))
	if i, _, err := mpi.WaitAny(ctx, reqs); i != 1 || err != nil || !reqs[0].Cancel() {
		t.Errorf("WaitAny = %d, %v", i, err)
	}
}

func TestAnEndedContextLosesNoMessage(t *testing.T) {
	ctx, a, b := twoRanks(t)
	wantError(t, third(mpi.RecvValue[int](expired(t), b, 0, 0)), context.DeadlineExceeded)
	wantError(t, second(b.Probe(expired(t), 0, 0)), context.DeadlineExceeded)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, mpi.SendValue(ended, a, 1, 1, 0), context.Canceled)
	noError(t, mpi.SendValue(ctx, a, 2, 1, 0))
	wantError(t, third(mpi.RecvValue[int](ended, b, 0, 0)), context.Canceled)
	if got, _, err := mpi.RecvValue[int](ctx, b, 0, 0); got != 2 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestAnAbandonedSendRevokesAndIsNeverReceivedChanged(t *testing.T) {
	ctx, a, b := twoRanks(t)
	noError(t, mpi.Send[int](ctx, a, nil, 1, 1))
	noError(t, second(mpi.Recv[int](ctx, b, nil, 0, 1)))
	out := testkit.Pattern(rendezvousBytes, 1)
	sending, abandon := context.WithCancel(ctx)
	var msg mpi.Message
	testkit.Each(t, []func() error{
		func() error {
			defer clear(out)
			if err := mpi.Send(sending, a, out, 1, 0); !errors.Is(err, context.Canceled) {
				return fmt.Errorf("send: %w", err)
			}
			return nil
		},
		func() (err error) {
			defer abandon()
			msg, _, err = b.Mprobe(ctx, 0, 0)
			return err
		},
	}, func(_ int, f func() error) error { return f() })
	if _, err := mpi.Mrecv(ctx, &msg, make([]byte, len(out))); err == nil {
		t.Error("received a buffer that its sender had taken back")
	}
	wantError(t, second(b.Probe(ctx, 0, 5)), mpi.ErrRevoked, "by rank 0 in send", "context canceled")
}

func TestALaterTagPassesAPileOfSends(t *testing.T) {
	ctx, a, b := twoRanks(t)
	out := testkit.Pattern(4<<10, 3)
	sends := make([]mpi.Request, 3000) // far past the credit
	for i := range sends {
		sends[i] = mpi.Isend(a, out, 1, mpi.Tag(i))
	}
	in := make([]byte, len(out))
	for i := range slices.Backward(sends) {
		clear(in)
		if _, err := mpi.Recv(ctx, b, in, 0, mpi.Tag(i)); err != nil || !bytes.Equal(in, out) {
			t.Fatalf("message %d: %v", i, err)
		}
	}
	noError(t, mpi.WaitAll(ctx, sends, nil))
}

func TestACompletedSendOutlivesItsSender(t *testing.T) {
	ctx, a, b := twoRanks(t)
	noError(t, errors.Join(mpi.SendValue(ctx, a, 42.0, 1, 0), a.Session().Close(ctx)))
	if got, _, err := mpi.RecvValue[float64](ctx, b, 0, 0); got != 42 || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	wantError(t, second(b.Probe(ctx, 0, 0)), mpi.ErrProcFailed, "finalized")
	wantError(t, mpi.SendValue(ctx, b, 1, 0, 0), mpi.ErrProcFailed)
	wantError(t, mpi.SendValue(ctx, a, 1, 1, 0), mpi.ErrClosed)
	if failed := b.Failed(); failed != nil {
		t.Errorf("%v count as dead", failed)
	}
}

func TestAWildcardOutwaitsRanksThatFinalizeButNotAll(t *testing.T) {
	ctx, worlds := testkit.Context(t), testkit.Job(t, 3, nil)
	noError(t, worlds[2].Session().Close(ctx))
	wantError(t, second(worlds[0].Probe(ctx, 2, 0)), mpi.ErrProcFailed, "finalized")
	recv := mpi.Irecv(worlds[0], make([]int, 1), mpi.AnySource, 0)
	noError(t, errors.Join(mpi.SendValue(ctx, worlds[1], 1, 0, 0), second(recv.Wait(ctx)), worlds[1].Session().Close(ctx)))
	wantError(t, second(worlds[0].Probe(ctx, mpi.AnySource, 0)), mpi.ErrProcFailed, "every rank")
}

func TestAPeerThatClosesTheCommunicatorEndsWhatWaitsForIt(t *testing.T) {
	ctx, a, b := twoRanks(t)
	send, recv := mpi.Isend(a, make([]byte, rendezvousBytes), 1, 4), mpi.Irecv[int](a, nil, 1, 0)
	noError(t, second(b.Probe(ctx, 0, 4)))
	wantError(t, b.Close(), mpi.ErrRequest, "leaked message from rank 0 tag 4 on world")
	wantError(t, second(send.Wait(ctx)), mpi.ErrClosed)
	wantError(t, second(recv.Wait(ctx)), mpi.ErrClosed)
}

func TestClosingEndsOnlyTheReceivesFromOneselfThatHaveNoMessage(t *testing.T) {
	ctx, a, _ := twoRanks(t)
	in := make([]int, 1)
	matched, unmatched := mpi.Irecv(a, in, 0, 1), mpi.Irecv[int](a, nil, 0, 2)
	noError(t, errors.Join(mpi.SendValue(ctx, a, 7, 0, 1), a.Close(), second(matched.Wait(ctx))))
	if in[0] != 7 {
		t.Errorf("received %d", in[0])
	}
	wantError(t, second(unmatched.Wait(ctx)), mpi.ErrClosed)
}

func TestOperationsUnderWaySurviveClose(t *testing.T) {
	ctx, a, b := twoRanks(t)
	out, in := testkit.Pattern(rendezvousBytes, 2), make([]byte, rendezvousBytes)
	recv := mpi.Irecv(b, in, 0, 0)
	noError(t, b.Close())
	send := mpi.Isend(a, out, 1, 0)
	noError(t, errors.Join(a.Close(), second(send.Wait(ctx)), second(recv.Wait(ctx))))
	if !bytes.Equal(in, out) {
		t.Error("wrong data")
	}
}

func TestFinalizeReportsLeaksAndEndsBlockedCalls(t *testing.T) {
	ctx, a, b := twoRanks(t)
	mpi.Isend(a, make([]byte, rendezvousBytes), 1, 5)
	mpi.Irecv[int](a, nil, mpi.AnySource, 6)
	noError(t, errors.Join(mpi.SendValue(ctx, b, 1, 0, 7), second(a.Probe(ctx, 1, 7)), second(b.Probe(ctx, 0, 5))))
	blocked := make(chan error)
	go func() { blocked <- second(a.Probe(ctx, 1, 8)) }()
	wantError(t, a.Session().Close(ctx), mpi.ErrRequest,
		"send request to rank 1 tag 5 on world", "recv request from any rank tag 6 on world", "message from rank 1 tag 7 on world")
	wantError(t, <-blocked, mpi.ErrClosed)
	wantError(t, second(mpi.Recv(ctx, b, make([]byte, rendezvousBytes), 0, 5)), mpi.ErrProcFailed)
}

func TestFinalizeReportsAMessageToOneself(t *testing.T) {
	ctx, a, _ := twoRanks(t)
	noError(t, mpi.SendValue(ctx, a, 1, 0, 9))
	wantError(t, a.Session().Close(ctx), mpi.ErrRequest, "message from rank 0 tag 9 on world")
}

func TestTransfersAdvanceWhileNobodyCalls(t *testing.T) {
	ctx, a, b := twoRanks(t)
	sends := []mpi.Request{mpi.Isend(a, []int{1}, 1, 0), mpi.Isend(a, []int{2}, 1, 0), mpi.Isend(a, make([]int, rendezvousBytes), 1, 0)}
	for range sends {
		noError(t, third(mpi.RecvAppend[int](ctx, b, nil, 0, 0)))
	}
	noError(t, mpi.WaitAll(ctx, sends, nil))
}

func TestBuffersSurviveCollectionsAndStackGrowth(t *testing.T) {
	var deep func(n int) byte
	deep = func(n int) byte {
		var frame [1 << 10]byte
		if n > 0 {
			frame[n%len(frame)] = deep(n - 1)
		}
		return frame[n%len(frame)]
	}
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		for round, n := range []int{64, 100 << 10, 4 << 20} {
			var local [64]byte
			in := local[:]
			if n > len(local) {
				in = make([]byte, n)
			}
			// Only the request refers to the data that is sent.
			reqs := []mpi.Request{mpi.Isend(c, testkit.Pattern(n, round), 1-c.Rank(), 0)}
			runtime.GC()
			litter := testkit.Pattern(n, 99)
			reqs = append(reqs, mpi.Irecv(c, in, 1-c.Rank(), 0))
			litter[0] = deep(500 << round)
			runtime.GC()
			if err := mpi.WaitAll(t.Context(), reqs, nil); err != nil || !bytes.Equal(in, testkit.Pattern(n, round)) {
				t.Fatalf("%d bytes arrived changed: %v", n, err)
			}
		}
	})
}

func TestHotCallsAllocateNothing(t *testing.T) {
	if testkit.Race {
		t.Skip("the race detector makes pools drop their contents")
	}
	mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, peer := testkit.Context(t), 1-c.Rank()
		for _, n := range []int{1, 500, rendezvousBytes / 8} {
			out, in, reqs := make([]float64, n), make([]float64, n), make([]mpi.Request, 2)
			round := func() {
				if c.Rank() == 0 {
					noError(t, mpi.Send(ctx, c, out, peer, 0))
				} else {
					noError(t, second(mpi.Recv(ctx, c, in, peer, 0)))
				}
				reqs[0], reqs[1] = mpi.Isend(c, out, peer, 1), mpi.Irecv(c, in, mpi.AnySource, 1)
				noError(t, mpi.WaitAll(ctx, reqs, nil))
				noError(t, mpi.SendValue(ctx, c, n, peer, 2))
				noError(t, third(mpi.RecvValue[int](ctx, c, peer, 2)))
				noError(t, mpi.Allreduce(ctx, c, in, out, mpi.Sum))
				noError(t, second(mpi.AllreduceValue(ctx, c, n, mpi.Max)))
			}
			for range 50 {
				round()
			}
			if allocs := testing.AllocsPerRun(100, round); allocs != 0 {
				t.Errorf("%v allocations with %d elements", allocs, n)
			}
		}
	})
}
