package codec

import "sync"

// A Scratch is room for a message that is not needed beyond one call.
type Scratch struct{ Data []byte }

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// NewScratch returns one whose Data is empty.
func NewScratch() *Scratch { return scratches.Get().(*Scratch) }

// Release gives the room back.
func (s *Scratch) Release() {
	s.Data = s.Data[:0]
	if cap(s.Data) <= 2*keptBytes {
		scratches.Put(s)
	}
}
