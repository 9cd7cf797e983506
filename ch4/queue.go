package ch4

import "slices"

// A queue is first in, first out, and reuses its storage.
type queue[T any] struct {
	items []T
	first int
}

func (q *queue[T]) len() int  { return len(q.items) - q.first }
func (q *queue[T]) front() *T { return &q.items[q.first] }

func (q *queue[T]) push(item T) {
	if len(q.items) == cap(q.items) && q.first > len(q.items)/2 {
		n := copy(q.items, q.items[q.first:])
		clear(q.items[n:])
		q.items, q.first = q.items[:n], 0
	}
	q.items = append(q.items, item)
}

func (q *queue[T]) pop() {
	var zero T
	q.items[q.first] = zero
	q.first++
	if q.first == len(q.items) {
		q.items, q.first = q.items[:0], 0
	}
}

func (q *queue[T]) deleteFunc(unwanted func(T) bool) {
	q.items, q.first = slices.DeleteFunc(q.items[q.first:], unwanted), 0
}
