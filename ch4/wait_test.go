package ch4

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/tune"
)

// The front ends keep their lists of requests on the stack, so WaitAll must not make one escape.
func TestABurstOfRequestsDoesNotAllocate(t *testing.T) {
	world, ctx := openJob(t)[victim].world, deadline(t)
	var failure error
	allocations := testing.AllocsPerRun(100, func() {
		var requests [64]Request
		for i := range len(requests) / 2 {
			requests[2*i] = world.Isend(datatype.Buffer{}, victim, Tag(i))
			requests[2*i+1] = world.Irecv(datatype.Buffer{}, victim, Tag(len(requests)/2-1-i))
		}
		noError(t, WaitAll(ctx, requests[:], func(_ int, _ Status, err error) { failure = errors.Join(failure, err) }))
	})
	if allocations > 0 || failure != nil {
		t.Errorf("%v allocations, and the error %v", allocations, failure)
	}
}

func TestWaitAnyTakesTheRequestsOfSeveralDevices(t *testing.T) {
	job, ctx := openJob(t), deadline(t)
	refusal := errors.New("refused")
	requests := []Request{
		job[victim].world.Irecv(datatype.Buffer{}, bystander, 0), {},
		job[liar].world.Irecv(datatype.Buffer{}, bystander, 0), Failed(refusal),
	}
	want := func(ctx context.Context, index int, result error) {
		t.Helper()
		i, _, err := WaitAny(ctx, len(requests), func(i int) *Request { return &requests[i] })
		if i != index || !errors.Is(err, result) {
			t.Fatalf("got %d and %v, want %d and %v", i, err, index, result)
		}
	}
	want(ctx, 3, refusal)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	want(ended, -1, context.Canceled)
	for index, rank := range map[int]int{0: victim, 2: liar} {
		send := job[bystander].world.Isend(datatype.Buffer{}, rank, 0)
		want(ctx, index, nil)
		_, err := send.Wait(ctx)
		noError(t, err)
	}
	want(ctx, -1, nil)
}

// Each run of the watchdog wakes an idle rank.
func TestTheWatchdogRunsOnlyUntilEachReceiveHasQueried(t *testing.T) {
	period := tune.WatchdogPeriod
	t.Cleanup(func() { tune.WatchdogPeriod = period })
	tune.WatchdogPeriod = time.Hour // so that only this test runs it
	world := openJob(t)[victim].world
	d := world.dev
	d.runWatchdog()
	first := world.Irecv(datatype.Buffer{}, bystander, 0) // which arms it
	second := world.Irecv(datatype.Buffer{}, bystander, 1)
	for run, want := range []struct{ first, second, armed bool }{{true, false, true}, {true, true, false}} {
		d.runWatchdog()
		d.lock()
		got := want
		got.first = int(first.op.age) == tune.QueryAge
		got.second = int(second.op.age) == tune.QueryAge
		got.armed = d.watchdog.armed
		d.unlock()
		if got != want {
			t.Errorf("after run %d: got %+v, want %+v", run+1, got, want)
		}
	}
	if !first.Cancel() || !second.Cancel() {
		t.Error("a receive has ended by itself")
	}
}
