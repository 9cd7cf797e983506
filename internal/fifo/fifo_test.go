package fifo

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAQueueBehavesAsASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue[int]
	var model []int
	for step := range 100_000 {
		switch choice := random.IntN(1000); {
		case choice == 0:
			isOdd := func(n int) bool { return n%2 == 1 }
			q.DeleteFunc(isOdd)
			model = slices.DeleteFunc(model, isOdd)
		case choice < 500 || len(model) == 0:
			q.Push(step)
			model = append(model, step)
		default:
			front := *q.Front()
			if popped := q.Pop(); front != model[0] || popped != model[0] {
				t.Fatalf("step %d: got %d and %d, want %d", step, front, popped, model[0])
			}
			model = model[1:]
		}
		if q.Len() != len(model) || cap(q.items) > 4096 {
			t.Fatalf("step %d: %d items in room for %d, want %d", step, q.Len(), cap(q.items), len(model))
		}
	}
}
