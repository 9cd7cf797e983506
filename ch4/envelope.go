package ch4

import (
	"math"

	"github.com/methane/methane/datatype"
)

// Wildcards and the null rank. They are far from -1, so that a mistaken rank-1 is an error.
const (
	AnySource     = -1 << 30
	ProcNull      = -1<<30 + 1
	AnyTag    Tag = -1 << 30
)

// A Tag is a program's tag, which is an int32, or one that a [Plane] has made.
type Tag int64

// A Plane is a separate space of tags within a communicator.
//
// On the user plane, ranks are MPI's. On the others they are member indices (see
// [Shape]), and work goes on after Close for as long as the communicator is held.
type Plane uint8

// The planes.
const (
	user Plane = iota
	// Collective carries collectives. A message's signature must agree (see [Hook]) with its receive's.
	Collective
	// Creation is like Collective, for calls among some of the members, under a program's tag.
	Creation
	// Agreement is like Collective, and works on when the communicator is revoked.
	Agreement
	// Service carries requests that nobody waits for. Signatures are passed on
	// unchecked, and a wildcard receive neither connects to anyone nor fails at a death.
	Service
	// Pairing matches up the two sides of a partitioned transfer, under a program's tag.
	Pairing
	// Partitioned carries its data, under a tag that the receiver has chosen.
	Partitioned
	planes
)

// Tag returns the plane's tag for the low 31 bits of n.
func (p Plane) Tag(n uint64) Tag { return Tag(p)<<32 | Tag(n&math.MaxInt32) }

// AnyTag returns the wildcard for the plane's tags.
func (p Plane) AnyTag() Tag { return Tag(p)<<32 | anyTagBits }

func (t Tag) plane() Plane { return Plane(max(t, 0) >> 32) }

// A Status describes the message that a receive or a probe matched. It has four fields,
// the most that the compiler keeps in registers.
type Status struct {
	Source int
	Tag    Tag
	Bytes  int // received; for a probe, sent
	// Signature is the sender's, except that a receive on the user plane gives its own.
	Signature datatype.Signature
}

// Count returns the number of elements that a receive on the user plane stored.
func (s Status) Count() int { return s.Bytes / s.Signature.Size() }

var nullStatus = Status{Source: ProcNull, Tag: AnyTag}

// An envelope is what messages are matched on: plane<<60 | source member<<32 | tag.
// A wildcard is a field of all ones, so a pattern is an envelope ORed with a mask.
type envelope uint64

const (
	anyTagBits    = 1<<32 - 1
	anySourceBits = (1<<28 - 1) << 32
)

// A wildness says which fields of a pattern are wildcards.
type wildness uint8

const (
	exact wildness = iota
	wildSource
	wildTag
	wildBoth
	wildnesses
)

var wildMasks = [wildnesses]envelope{0, anySourceBits, anyTagBits, anySourceBits | anyTagBits}

// exactEnvelope is newEnvelope without wildcards.
func exactEnvelope(member int, tag Tag) envelope {
	return envelope(tag>>32)<<60 | envelope(member)<<32 | envelope(uint32(tag))
}

func newEnvelope(member int, tag Tag) envelope {
	e := envelope(tag.plane())<<60 | envelope(uint32(tag))
	if tag == AnyTag {
		e = anyTagBits
	}
	if member == AnySource {
		return e | anySourceBits
	}
	return e | envelope(member)<<32
}

func (e envelope) plane() Plane { return Plane(e >> 60) }
func (e envelope) member() int  { return int(e & anySourceBits >> 32) }
func (e envelope) tag() Tag     { return Tag(e.plane())<<32 | Tag(uint32(e)) }

func (e envelope) wildness() (w wildness) {
	if e&anySourceBits == anySourceBits {
		w |= wildSource
	}
	if e&anyTagBits == anyTagBits {
		w |= wildTag
	}
	return w
}
