package codec

import "sync"

// A Scratch is room for a message that is not needed beyond one call.
type Scratch struct{ Data []byte }

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// NewScratch returns one whose Data is empty.
func NewScratch() *Scratch { return scratches.Get().(*Scratch) }

// Release gives the room back, unless it has grown large.
func (s *Scratch) Release() {
	const keptBytes = 2 << 20
	s.Data = s.Data[:0]
	if cap(s.Data) <= keptBytes {
		scratches.Put(s)
	}
}
