package ch4

import (
	"context"
	"errors"
	"testing"

	"github.com/methane/methane/datatype"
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
