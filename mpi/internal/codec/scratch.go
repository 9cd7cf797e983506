package codec

import "sync"

// A Scratch is room for a message, which is used again unless [Take] makes it part of a value.
type Scratch struct{ Data []byte }

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// NewScratch returns one whose Data is empty.
func NewScratch() *Scratch { return scratches.Get().(*Scratch) }

// Release gives the room back. Large room is kept only while the messages are large too.
func (s *Scratch) Release() {
	const alwaysKeptBytes = 2 << 20
	if cap(s.Data) > max(alwaysKeptBytes, 4*len(s.Data)) {
		s.Data = nil
	}
	s.Data = s.Data[:0]
	scratches.Put(s)
}
