package ch4

import (
	"github.com/methane/methane/ch4/match"
	"github.com/methane/methane/datatype"
)

// The wildcards and the null rank.
const (
	AnySource = match.AnySource
	AnyTag    = match.AnyTag
	ProcNull  = AnySource + 1
)

// A Tag is a program's tag, which is an int32, or one that a [ContextOffset] has made.
type Tag = match.Tag

// A ContextOffset selects a separate space of tags within a communicator.
//
// In the user context, ranks are MPI's. In the others they are member indices (see [Shape]),
// and work goes on after Close for as long as the communicator is held.
type ContextOffset = match.ContextOffset

// The contexts of a communicator.
const (
	// user carries the program's own messages.
	user ContextOffset = iota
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
	contextOffsets // at most [match.MaxOffsets]
)

// A Status describes the message that a receive or a probe matched. It has four fields,
// the most that the compiler keeps in registers.
type Status struct {
	Source int
	Tag    Tag
	Bytes  int // received; for a probe, sent
	// Signature is the sender's, except that a receive in the user context gives its own.
	Signature datatype.Signature
}

// Count returns the number of elements that a receive in the user context stored.
func (s Status) Count() int { return s.Bytes / s.Signature.Size() }

var nullStatus = Status{Source: ProcNull, Tag: AnyTag}
