// Package construct makes communicators out of others, and holds the operations on groups.
//
// Every constructor has the same three steps:
//
//  1. Reserve a context id.
//  2. Allgather a record with that id and whatever else decides the membership (record.go).
//  3. Select the members from the records, and bind the id to them (bind.go).
//
// The constructors in this file are collectives of the whole parent. That in subgroup.go involves
// only the new members (groupcall.go has its messages), and that in agree.go goes on when members die.
package construct

import (
	"cmp"
	"context"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/fault"
)

// A selector appends to room the parent's members that the new communicator has, in order. The
// boundary is where its second group starts, or 0. No members means that this process gets no
// communicator.
type selector func(all []record, room []int) (members []int, boundary int, err error)

// derive runs a constructor as a blocking collective of c.
func derive(ctx context.Context, c *coll.Comm, operation string, l label, mine record, selectMembers selector) (*ch4.Comm, error) {
	child := c.Device().NewComm()
	return result(child, c.Run(ctx, operation, func(k *coll.Call) error {
		return build(k, child, c.Comm, l, mine, selectMembers)
	}))
}

// build takes the second and third steps. It leaves child unbound if no members are selected.
func build(k *coll.Call, child, parent *ch4.Comm, l label, mine record, selectMembers selector) error {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	size := parent.Members().Size()
	s.records = slices.Grow(s.records[:0], size)[:size]
	s.members = slices.Grow(s.members[:0], size)
	mine.context = child.ID()
	if err := allgather(k, parent, s.records, mine); err != nil {
		return err
	}
	members, boundary, err := selectMembers(s.records, s.members)
	if err != nil || len(members) == 0 {
		return err
	}
	s.shape.Contexts = s.shape.Contexts[:0]
	for _, member := range members {
		s.shape.Contexts = append(s.shape.Contexts, s.records[member].context)
	}
	return s.bind(child, parent, l, members, boundary)
}

// spans returns the members of c's first group and of its second, which may be empty.
func spans(c *ch4.Comm) (first, second ch4.Span) {
	switch local, remote := c.Local(), c.Remote(); {
	case !c.IsInter():
		return local, ch4.Span{}
	case local.Start == 0:
		return local, remote
	default:
		return remote, local
	}
}

func appendSpan(members []int, span ch4.Span) []int {
	for i := range span.Size {
		members = append(members, span.Start+i)
	}
	return members
}

// Dup returns a communicator with the same members. The operation's name appears in errors.
func Dup(ctx context.Context, c *coll.Comm, operation string) (*ch4.Comm, error) {
	return derive(ctx, c, operation, label{word: operation}, record{}, everybody(c.Comm))
}

// StartDup is the nonblocking form of Dup. The communicator may be used once the request
// has succeeded, and must be closed in any case.
func StartDup(c *coll.Comm, operation string) (*ch4.Comm, ch4.Request) {
	child := c.Device().NewComm()
	return child, c.Start(operation, func(k *coll.Call) error {
		return build(k, child, c.Comm, label{word: operation}, record{}, everybody(c.Comm))
	})
}

func everybody(c *ch4.Comm) selector {
	return func(all []record, room []int) ([]int, int, error) {
		_, second := spans(c)
		return appendSpan(room, ch4.Span{Size: len(all)}), second.Start, nil
	}
}

// Split returns a communicator of the members with the same color, ordered by key and
// then by rank. It returns nil for a negative color, and where an intercommunicator's
// other group has nobody of that color.
func Split(ctx context.Context, c *coll.Comm, color, key int) (*ch4.Comm, error) {
	return derive(ctx, c, "split", label{"split", color, true}, record{color: color, key: key}, sameColor(c.Comm))
}

// SplitNode splits by host.
func SplitNode(ctx context.Context, c *coll.Comm, key int) (*ch4.Comm, error) {
	host := int(c.Device().Host() >> 1) // a color is not negative
	return derive(ctx, c, "split", label{word: "node"}, record{color: host, key: key}, sameColor(c.Comm))
}

// SplitIf is a [Split] that keeps the order of the ranks. Each member also passes a digest of
// its arguments. If check rejects the digests, it does so on all members, and c stays usable.
func SplitIf(ctx context.Context, c *coll.Comm, operation string, color int, digest uint64, check func(digests []uint64) error) (*ch4.Comm, error) {
	return derive(ctx, c, operation, label{word: operation}, record{color: color, digest: digest}, func(all []record, room []int) ([]int, int, error) {
		digests := make([]uint64, len(all))
		for member, r := range all {
			digests[member] = r.digest
		}
		members, boundary := selectColor(c.Comm, all, room)
		return members, boundary, coll.Agreed(check(digests))
	})
}

func sameColor(c *ch4.Comm) selector {
	return func(all []record, room []int) ([]int, int, error) {
		members, boundary := selectColor(c, all, room)
		return members, boundary, nil
	}
}

// selectColor selects the members that have this one's color, as [Split] describes.
func selectColor(c *ch4.Comm, all []record, room []int) (members []int, boundary int) {
	color := all[c.Me()].color
	if color < 0 {
		return nil, 0
	}
	first, second := spans(c)
	members = appendColor(room, all, first, color)
	if !c.IsInter() {
		return members, 0
	}
	boundary = len(members)
	members = appendColor(members, all, second, color)
	if boundary == 0 || boundary == len(members) {
		return nil, 0
	}
	return members, boundary
}

func appendColor(members []int, all []record, span ch4.Span, color int) []int {
	start := len(members)
	for member := span.Start; member < span.Start+span.Size; member++ {
		if all[member].color == color {
			members = append(members, member)
		}
	}
	slices.SortFunc(members[start:], func(a, b int) int { return cmp.Or(cmp.Compare(all[a].key, all[b].key), a-b) })
	return members
}

// Create returns a communicator of the given ranks of c's own group, or nil on any other
// (MPI_Comm_create). Members may pass different lists that have no rank in common. On an
// intercommunicator each side lists a part of itself, and the result joins the two.
func Create(ctx context.Context, c *coll.Comm, ranks []int) (*ch4.Comm, error) {
	mine := record{key: slices.Index(ranks, c.Rank()), digest: Digest(ranks)}
	if mine.key < 0 {
		mine.color = -1
	} else if !c.IsInter() {
		mine.color = ranks[0] // which no other list has
	}
	return derive(ctx, c, "create", label{word: "create"}, mine, func(all []record, room []int) ([]int, int, error) {
		for _, rank := range ranks {
			if mine.key >= 0 && all[c.Local().Start+rank].digest != mine.digest {
				return nil, 0, fault.Mismatch.Errorf("rank %d is in the group, and passes another", rank)
			}
		}
		// A rank that is not listed could still have this color, by listing the same first rank.
		for member := range all {
			if c.Local().Has(member) && all[member].digest != mine.digest {
				all[member].color = -1
			}
		}
		return sameColor(c.Comm)(all, room)
	})
}

// Digest returns a hash of a list, by which members compare their arguments.
func Digest(list []int) (digest uint64) {
	for _, n := range list {
		digest = (digest ^ uint64(n) + 1) * 0x9e3779b97f4a7c15
		digest ^= digest >> 32
	}
	return digest
}

// Merge returns an intracommunicator of both groups. The one that passes high comes
// second; if both pass the same, the parent or the acceptor comes first.
func Merge(ctx context.Context, c *coll.Comm, high bool) (*ch4.Comm, error) {
	var mine record
	if high {
		mine.key = 1
	}
	return derive(ctx, c, "merge", label{word: "merge"}, mine, func(all []record, room []int) ([]int, int, error) {
		first, second := spans(c.Comm)
		if second.Size == 0 {
			return nil, 0, coll.Agreed(fault.Arg.Errorf("not an intercommunicator"))
		}
		for _, span := range []ch4.Span{first, second} {
			for rank := range span.Size {
				if all[span.Start+rank].key != all[span.Start].key {
					return nil, 0, coll.Agreed(fault.Mismatch.Errorf("ranks 0 and %d of one group pass different values of high", rank))
				}
			}
		}
		if all[first.Start].key > all[second.Start].key {
			first, second = second, first
		}
		return appendSpan(appendSpan(room, first), second), 0, nil
	})
}
