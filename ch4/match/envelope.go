package match

import "math"

// The wildcards. They are far from -1, so that a mistaken rank-1 is an error.
const (
	AnySource     = -1 << 30
	AnyTag    Tag = -1 << 30
)

// A ContextOffset selects one of a communicator's separate spaces of tags, as the offset that
// MPICH adds to a context id does. No pattern, however wild, matches across offsets.
type ContextOffset uint8

// MaxOffsets bounds a [ContextOffset].
const MaxOffsets = 8

// A Tag is offset<<32 | number. A program's tags, and [AnyTag], have offset 0.
type Tag int64

// Tag returns the offset's tag for the low 31 bits of n.
func (o ContextOffset) Tag(n uint64) Tag { return Tag(o)<<32 | Tag(n&math.MaxInt32) }

// AnyTag returns the wildcard for the offset's tags.
func (o ContextOffset) AnyTag() Tag { return Tag(o)<<32 | anyTagBits }

// Offset returns the context offset that the tag belongs to.
func (t Tag) Offset() ContextOffset { return ContextOffset(max(t, 0) >> 32) }

// An Envelope is what messages are matched on: offset<<60 | source<<32 | tag number.
//
// A receive's envelope is called a pattern, and may have wildcards. A wildcard is a field of all
// ones, so the four patterns that match a message are its envelope ORed with four masks.
type Envelope uint64

const (
	anyTagBits    = 1<<32 - 1
	anySourceBits = (1<<28 - 1) << 32
)

// A shape says which fields of a pattern are wildcards.
type shape uint8

const (
	exact shape = iota
	wildSource
	wildTag
	wildBoth
	shapes
)

var masks = [shapes]Envelope{0, anySourceBits, anyTagBits, anySourceBits | anyTagBits}

// Exact returns the envelope of a message. Neither argument may be a wildcard.
func Exact(source int, tag Tag) Envelope {
	return Envelope(tag>>32)<<60 | Envelope(source)<<32 | Envelope(uint32(tag))
}

// Pattern returns the envelope of a receive.
func Pattern(source int, tag Tag) Envelope {
	e := Envelope(tag.Offset())<<60 | Envelope(uint32(tag))
	if tag == AnyTag {
		e = anyTagBits
	}
	if source == AnySource {
		return e | anySourceBits
	}
	return e | Envelope(source)<<32
}

// Offset returns the context offset.
func (e Envelope) Offset() ContextOffset { return ContextOffset(e >> 60) }

// Source returns the sender of a message.
func (e Envelope) Source() int { return int(e & anySourceBits >> 32) }

// Tag returns the tag of a message.
func (e Envelope) Tag() Tag { return Tag(e.Offset())<<32 | Tag(uint32(e)) }

// IsExact reports whether e has no wildcard.
func (e Envelope) IsExact() bool {
	return e&anySourceBits != anySourceBits && e&anyTagBits != anyTagBits
}

func (e Envelope) shape() (s shape) {
	if e&anySourceBits == anySourceBits {
		s |= wildSource
	}
	if e&anyTagBits == anyTagBits {
		s |= wildTag
	}
	return s
}

// matches reports whether the pattern matches a message's envelope.
func (e Envelope) matches(message Envelope) bool {
	return message == e || message|masks[e.shape()%shapes] == e
}
