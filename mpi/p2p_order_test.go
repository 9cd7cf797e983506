package mpi_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/methane/methane/mpi"
)

// The receive that waits first must not take a message that an older one matches.
func TestAnOlderReceiveIsNeverOvertaken(t *testing.T) {
	ctx, a, b := twoRanks(t)
	const tag = 5
	patterns := []struct {
		source int
		tag    mpi.Tag
	}{{0, tag}, {mpi.AnySource, tag}, {0, mpi.AnyTag}}
	for i := range 300 {
		older, younger, pattern := make([]int, 1), make([]int, 1), patterns[i%len(patterns)]
		first := mpi.Irecv(b, older, pattern.source, pattern.tag)
		noError(t, errors.Join(mpi.SendValue(ctx, a, 1, 1, tag), mpi.SendValue(ctx, a, 2, 1, tag)))
		if i%2 == 0 {
			noError(t, second(mpi.Recv(ctx, b, younger, 0, tag)))
		} else {
			next := mpi.Irecv(b, younger, 0, tag)
			noError(t, second(next.Wait(ctx)))
		}
		noError(t, second(first.Wait(ctx)))
		if older[0] != 1 || younger[0] != 2 {
			t.Fatalf("a receive from %d with tag %d got message %d, and a later one got %d", pattern.source, pattern.tag, older[0], younger[0])
		}
	}
}

// Goroutines that are woken together hold their answers back for each other, but only some answer.
func TestAnswersOfGoroutinesAllArrive(t *testing.T) {
	ctx, a, b := twoRanks(t)
	const goroutines, rounds = 8, 100
	answers := func(tag mpi.Tag, round int) bool { return (int(tag)+round)%3 != 0 }
	var all sync.WaitGroup
	defer all.Wait()
	for tag := range mpi.Tag(goroutines) {
		all.Go(func() {
			for round := range rounds {
				v, _, err := mpi.RecvValue[int](ctx, b, 0, tag)
				if err == nil && answers(tag, round) {
					err = mpi.SendValue(ctx, b, v+1, 0, tag)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for round := range rounds {
		var questions [goroutines]mpi.Request
		for tag := range mpi.Tag(goroutines) {
			questions[tag] = mpi.Isend(a, []int{round}, 1, tag)
		}
		noError(t, mpi.WaitAll(ctx, questions[:], nil))
		for tag := range mpi.Tag(goroutines) {
			if !answers(tag, round) {
				continue
			}
			if v, _, err := mpi.RecvValue[int](ctx, a, 1, tag); err != nil || v != round+1 {
				t.Fatalf("round %d, tag %d: got %d and %v", round, tag, v, err)
			}
		}
	}
}
