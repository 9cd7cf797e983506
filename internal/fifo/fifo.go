// Package fifo has a first-in, first-out queue that reuses its storage.
package fifo

import "slices"

// A Queue takes amortized constant time for each item. The zero Queue is empty.
type Queue[T any] struct {
	items []T
	first int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.items) - q.first }

// Front returns the oldest item, which stays in the queue.
func (q *Queue[T]) Front() *T { return &q.items[q.first] }

// Push appends an item.
func (q *Queue[T]) Push(item T) {
	if len(q.items) == cap(q.items) && q.first > len(q.items)/2 {
		q.items = slices.Delete(q.items, 0, q.first)
		q.first = 0
	}
	q.items = append(q.items, item)
}

// Pop removes and returns the oldest item.
func (q *Queue[T]) Pop() (item T) {
	item, q.items[q.first] = q.items[q.first], item
	q.first++
	if q.first == len(q.items) {
		q.items, q.first = q.items[:0], 0
	}
	return item
}

// DeleteFunc removes the unwanted items.
func (q *Queue[T]) DeleteFunc(unwanted func(T) bool) {
	q.items = slices.DeleteFunc(q.items[q.first:], unwanted)
	q.first = 0
}
