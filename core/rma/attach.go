package rma

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// attachments is this rank's memory in a Dynamic window.
type attachments struct {
	mu    sync.RWMutex
	parts []attachment // in order, and apart
}

type attachment struct {
	start, end int // offsets in the window
	base       unsafe.Pointer
}

// search returns the index of the first part that starts at or after an offset.
func (s *attachments) search(offset int) (index int, exact bool) {
	return slices.BinarySearchFunc(s.parts, offset, func(p attachment, offset int) int { return cmp.Compare(p.start, offset) })
}

// Attach exposes size bytes at base, from the given byte offset of a Dynamic window on.
// For MPI_Win_attach, the offset is the address.
func (w *Window) Attach(base unsafe.Pointer, size, offset int) error {
	if err := w.checkDynamic(); err != nil {
		return err
	}
	if size < 0 || offset < 0 || size > math.MaxInt-offset {
		return fault.Arg.Errorf("%d bytes cannot be attached at offset %d", size, offset)
	}
	s := &w.attached
	s.mu.Lock()
	defer s.mu.Unlock()
	i, taken := s.search(offset)
	if taken || i > 0 && s.parts[i-1].end > offset || i < len(s.parts) && s.parts[i].start < offset+size {
		return fault.Range.Errorf("bytes %d to %d overlap memory that is attached already", offset, offset+size-1)
	}
	s.parts = slices.Insert(s.parts, i, attachment{offset, offset + size, base})
	return nil
}

// Detach undoes the Attach at an offset. Accesses to that memory must have completed or failed.
func (w *Window) Detach(offset int) error {
	if err := w.checkDynamic(); err != nil {
		return err
	}
	part, found := w.attached.remove(offset)
	if !found {
		return fault.Range.Errorf("nothing is attached at byte %d", offset)
	}
	w.server.leave(part.start, part.end)
	return nil
}

func (s *attachments) remove(offset int) (part attachment, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := s.search(offset)
	if found {
		part = s.parts[i]
		s.parts = slices.Delete(s.parts, i, i+1)
	}
	return part, found
}

func (w *Window) checkDynamic() error {
	if w.flavor != Dynamic {
		return fault.Flavor.Errorf("memory can be attached to a dynamic window only")
	}
	_, err := w.target(w.me)
	return err
}

// holding returns the part that has the byte at an offset, or nil.
func (s *attachments) holding(offset int) *attachment {
	i, exact := s.search(offset)
	if !exact {
		i--
	}
	if i < 0 || offset >= s.parts[i].end {
		return nil
	}
	return &s.parts[i]
}

// find returns the memory of an anchored place. That may cover several parts, if they lie
// as far apart in memory as in the window.
func (s *attachments) find(at place) (_ datatype.Buffer, found bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	first := s.holding(at.offset)
	if first == nil {
		return datatype.Buffer{}, false
	}
	covers := func(offset, length int) bool {
		for length > 0 {
			p := s.holding(offset)
			if p == nil || uintptr(p.base)-uintptr(first.base) != uintptr(p.start-first.start) {
				return false
			}
			offset, length = p.end, length-(p.end-offset)
		}
		return true
	}
	switch {
	case at.within(first.start, first.end):
	case at.layout == nil:
		if !covers(at.offset, at.size) {
			return datatype.Buffer{}, false
		}
	default:
		for offset, length := range at.layout.Runs(0) {
			if !covers(at.offset+offset, length) {
				return datatype.Buffer{}, false
			}
		}
	}
	at.offset -= first.start
	return at.buffer(first.base), true
}
