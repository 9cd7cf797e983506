// Package handle gives objects the numbers by which a C program knows them.
//
// A handle is generation<<24 | slot, and so fits an int. The standard's own handles are
// the slots below 1,024, in generation 0. A number that was never issued names nothing,
// and neither does a freed one until its slot has been through 127 generations.
package handle

import (
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
)

// FirstIssued is the lowest slot that is not the standard's.
const FirstIssued = 1024

const (
	slotBits    = 24
	chunkBits   = 12
	generations = 127
)

// A Table holds the objects of one kind. Its zero value is empty.
//
// Get takes no lock: a program can only have learnt a handle after it was stored, and
// must not free an object while another thread uses it.
type Table[T any] struct {
	// Serial promises that no two calls overlap, which saves the lock.
	Serial bool
	// Observer, if set, is told of each object that Define or Add gives a handle, and of nil when that ends.
	Observer func(abi.Handle, *T)

	mu     sync.Mutex
	issued int
	free   *slot[T]
	chunks [1 << (slotBits - chunkBits)]*[1 << chunkBits]slot[T]
}

type slot[T any] struct {
	handle abi.Handle // 0 while it is free
	object *T

	// While it is free:
	reissue abi.Handle
	next    *slot[T]
}

const chunkMask, slotMask = 1<<chunkBits - 1, 1<<slotBits - 1

// Get returns the object, or nil.
func (t *Table[T]) Get(h abi.Handle) *T {
	if chunk := t.chunks[h&slotMask>>chunkBits]; chunk != nil && chunk[h&chunkMask].handle == h {
		return chunk[h&chunkMask].object
	}
	return nil
}

func (t *Table[T]) slot(h abi.Handle) *slot[T] {
	chunk := &t.chunks[h&slotMask>>chunkBits]
	if *chunk == nil {
		*chunk = new([1 << chunkBits]slot[T])
	}
	return &(*chunk)[h&chunkMask]
}

// Define gives one of the standard's handles an object, or none.
func (t *Table[T]) Define(h abi.Handle, object *T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*t.slot(h) = slot[T]{handle: h, object: object}
	t.notify(h, object)
}

// Changed tells the observer of an object again.
func (t *Table[T]) Changed(h abi.Handle) {
	if object := t.Get(h); object != nil {
		t.notify(h, object)
	}
}

func (t *Table[T]) notify(h abi.Handle, object *T) {
	if t.Observer != nil {
		t.Observer(h, object)
	}
}

// Predefined reports whether h is one of the standard's handles.
func Predefined(h abi.Handle) bool { return h < FirstIssued }

var errFull = abi.ErrNoMem.Errorf("a process can have at most %d objects of one kind", slotMask+1-FirstIssued)

// Add returns a new handle for the object, and also stores that in own.
func (t *Table[T]) Add(object *T, own *abi.Handle) (abi.Handle, error) {
	s, err := t.take()
	if err != nil {
		return 0, err
	}
	s.object, *own = object, s.handle
	t.notify(s.handle, object)
	return s.handle, nil
}

// New is like Add, for an object that an earlier Recycle left behind, or else a zero one.
func (t *Table[T]) New() (abi.Handle, *T, error) {
	if t.Serial && t.free != nil && t.free.object != nil {
		s := t.free
		t.free, s.handle = s.next, s.reissue
		return s.handle, s.object, nil
	}
	s, err := t.take()
	if err != nil {
		return 0, nil, err
	}
	if s.object == nil {
		s.object = new(T)
	}
	return s.handle, s.object, nil
}

func (t *Table[T]) take() (*slot[T], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.free; s != nil {
		t.free, s.handle = s.next, s.reissue
		return s, nil
	}
	if FirstIssued+t.issued > slotMask {
		return nil, errFull
	}
	h := abi.Handle(1<<slotBits | (FirstIssued + t.issued))
	t.issued++
	s := t.slot(h)
	s.handle = h
	return s, nil
}

// Remove ends a handle that Add returned.
func (t *Table[T]) Remove(h abi.Handle) {
	if t.Get(h) != nil {
		t.notify(h, nil)
		t.slot(h).object = nil
		t.Recycle(h)
	}
}

// Recycle ends a handle that New returned, and keeps its object for the next.
func (t *Table[T]) Recycle(h abi.Handle) {
	serial := t.Serial
	if !serial {
		t.mu.Lock()
	}
	if s := t.slot(h); s.handle == h {
		s.reissue = h + 1<<slotBits
		if h>>slotBits == generations {
			s.reissue = 1<<slotBits | h&slotMask
		}
		s.handle, s.next, t.free = 0, t.free, s
	}
	if !serial {
		t.mu.Unlock()
	}
}
