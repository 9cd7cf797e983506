package am

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/methane/methane/core/rma/access"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A Memory is this rank's part of a window. Both its target and its own accesses work on it.
type Memory struct {
	Base    mem.Pointer
	Size    int
	Dynamic bool // the part consists of attachments instead

	updating sync.Mutex // makes updates atomic; no other process makes any here

	mu       sync.RWMutex
	attached []attachment // sorted and disjoint
}

type attachment struct {
	start, end int // byte offsets in the window
	base       mem.Pointer
}

// apply carries out an access on memory that find has returned.
func (m *Memory) apply(a *access.Access, memory datatype.Buffer) {
	if a.Kind < access.Accumulate {
		a.Copy(memory)
		return
	}
	m.updating.Lock()
	defer m.updating.Unlock()
	a.Update(memory, 0)
}

// find returns the memory of a place, if all of it belongs to the window. In a dynamic window it
// may cover several attachments, provided that they lie as far apart in memory as in the window.
func (m *Memory) find(at access.Place) (_ datatype.Buffer, found bool) {
	if !m.Dynamic {
		if !at.Within(0, m.Size) {
			return datatype.Buffer{}, false
		}
		return at.In(m.Base), true
	}
	if at.Layout != nil { // its origin may be MPI_BOTTOM, which is in no attachment
		layout, first := at.Layout.Anchored()
		at.Layout, at.Offset = layout, at.Offset+first
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	first := m.holding(at.Offset)
	if first == nil || !at.Within(first.start, first.end) && !m.covers(first, at) {
		return datatype.Buffer{}, false
	}
	at.Offset -= first.start
	return at.In(first.base), true
}

// covers reports whether every byte of a place is attached, at the address that first implies for it.
func (m *Memory) covers(first *attachment, at access.Place) bool {
	for start, length := range cmp.Or(at.Layout, datatype.Basic(at.Size, 1)).Runs(0) {
		for offset := at.Offset + start; length > 0; {
			a := m.holding(offset)
			if a == nil || mem.Address(a.base)-mem.Address(first.base) != uintptr(a.start-first.start) {
				return false
			}
			length -= a.end - offset
			offset = a.end
		}
	}
	return true
}

// search returns the index of the first attachment that starts at or after an offset.
func (m *Memory) search(offset int) (index int, exact bool) {
	byStart := func(a attachment, offset int) int { return cmp.Compare(a.start, offset) }
	return slices.BinarySearchFunc(m.attached, offset, byStart)
}

// holding returns the attachment that has the byte at an offset, or nil.
func (m *Memory) holding(offset int) *attachment {
	i, exact := m.search(offset)
	if !exact {
		i--
	}
	if i < 0 || offset >= m.attached[i].end {
		return nil
	}
	return &m.attached[i]
}

// Attach exposes size bytes at base, from a byte offset of a dynamic window on.
func (m *Memory) Attach(base mem.Pointer, size, offset int) error {
	if size < 0 || offset < 0 || size > math.MaxInt-offset {
		return fault.Arg.Errorf("%d bytes cannot be attached at offset %d", size, offset)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	i, taken := m.search(offset)
	end := offset + size
	if taken || m.holding(offset) != nil || i < len(m.attached) && m.attached[i].start < end {
		return fault.Range.Errorf("bytes %d to %d overlap memory that is attached already",
			offset, end-1)
	}
	m.attached = slices.Insert(m.attached, i, attachment{offset, end, base})
	return nil
}

// detach removes the attachment at an offset, and returns where it ended.
func (m *Memory) detach(offset int) (end int, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, found := m.search(offset)
	if !found {
		return 0, fault.Range.Errorf("nothing is attached at byte %d", offset)
	}
	end = m.attached[i].end
	m.attached = slices.Delete(m.attached, i, i+1)
	return end, nil
}
