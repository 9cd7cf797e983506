// Package construct makes communicators out of others, and holds the operations on groups.
//
// Every constructor has the same three steps:
//
//  1. Reserve a context id.
//  2. Allgather a record with that id and whatever else decides the membership.
//  3. Select the members from the records, and bind the id to them (bind.go).
//
// The constructors in this file are collectives of the whole parent. That in subgroup.go involves
// only the new members (groupcall.go has its messages), and that in agree.go goes on when members die.
package construct

import (
	"context"
	"hash/crc32"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// A record is what each member contributes to a constructor's allgather.
type record struct {
	context    uint64 // the id under which the member will receive
	color, key int
	digest     uint32 // of the arguments that members must agree on
	call       call
}

// A call says which constructor a member is in. Its values travel between processes.
type call uint32

const (
	duplicating call = iota
	splitting
	creating
	merging
	makingTopology
	meeting // see Barrier
	agreeing
	shrinking
)

// allgather fills all, which has room for a record from each member of c. It is the first step
// of every constructor over all of c, so it fails on all members if any has skipped the call.
func allgather(k *coll.Call, c *ch4.Comm, all []record, mine record) error {
	all[c.Me()] = mine
	if err := k.Allgather(mem.Cast[byte](all)); err != nil {
		return err
	}
	for member := range all {
		if all[member].call != all[0].call {
			return coll.Agreed(fault.Mismatch.Errorf("%s and %s call different constructors",
				nameOf(c, 0), nameOf(c, member)))
		}
	}
	return nil
}

// Barrier is that first step for a constructor of another package. It returns when all members
// are in the call, with an error if one of them had a bad argument.
func Barrier(k *coll.Call, c *ch4.Comm) error {
	return allgather(k, c, make([]record, c.Members().Size()), record{call: meeting})
}

// A split describes a constructor. All are splits: the new communicator has the members with this
// one's color, ordered by key and then by rank. A negative color gives none. Each group of an
// intercommunicator is split by itself, unless they are being merged.
type split struct {
	label label
	mine  record
	// check, if it is set, sees all the records before the members are selected, and may change them.
	check func(all []record) error
}

// run makes the communicator in a blocking collective of c.
func (s *split) run(ctx context.Context, c *coll.Comm, operation string) (*ch4.Comm, error) {
	child := c.Device().NewComm()
	err := c.Run(ctx, operation, func(k *coll.Call) error { return s.build(k, child, c.Comm) })
	return result(child, err)
}

// build takes the second and third steps.
func (s *split) build(k *coll.Call, child, parent *ch4.Comm) error {
	w := scratches.Get().(*scratch)
	defer scratches.Put(w)
	size := parent.Members().Size()
	w.records = slices.Grow(w.records[:0], size)[:size]
	s.mine.context = child.ID()
	err := allgather(k, parent, w.records, s.mine)
	if err == nil && s.check != nil {
		err = s.check(w.records)
	}
	if err != nil || s.mine.color < 0 {
		return err
	}
	return w.bindColor(child, parent, s.label, &s.mine)
}

// Dup returns a communicator with the same members. The operation's name appears in errors.
func Dup(ctx context.Context, c *coll.Comm, operation string) (*ch4.Comm, error) {
	s := split{label: label{word: operation}}
	return s.run(ctx, c, operation)
}

// StartDup is the nonblocking form of Dup. The communicator may be used once the request
// has succeeded, and must be closed in any case.
func StartDup(c *coll.Comm, operation string) (*ch4.Comm, ch4.Request) {
	child := c.Device().NewComm()
	s := split{label: label{word: operation}}
	return child, c.Start(operation, func(k *coll.Call) error { return s.build(k, child, c.Comm) })
}

// Split returns a communicator of the members with the same color, ordered by key and
// then by rank. It returns nil for a negative color, and where an intercommunicator's
// other group has nobody of that color.
func Split(ctx context.Context, c *coll.Comm, color, key int) (*ch4.Comm, error) {
	s := split{label: label{"split", color, true}}
	s.mine = record{call: splitting, color: color, key: key}
	return s.run(ctx, c, "split")
}

// SplitNode splits by host.
func SplitNode(ctx context.Context, c *coll.Comm, key int) (*ch4.Comm, error) {
	host := int(c.Device().Host() >> 1) // a color is not negative
	s := split{label: label{word: "node"}, mine: record{call: splitting, color: host, key: key}}
	return s.run(ctx, c, "split")
}

// SplitIf is a [Split] that keeps the order of the ranks. Each member also passes a digest of
// its arguments. If check rejects the digests, it does so on all members, and c stays usable.
func SplitIf(
	ctx context.Context, c *coll.Comm, operation string,
	color int, digest uint32, check func([]uint32) error,
) (*ch4.Comm, error) {
	s := split{label: label{word: operation}}
	s.mine = record{call: makingTopology, color: color, digest: digest}
	s.check = func(all []record) error {
		digests := make([]uint32, len(all))
		for member, r := range all {
			digests[member] = r.digest
		}
		return coll.Agreed(check(digests))
	}
	return s.run(ctx, c, operation)
}

// Create returns a communicator of the given ranks of c's own group, or nil on any other
// (MPI_Comm_create). Members may pass different lists that have no rank in common. On an
// intercommunicator each side lists a part of itself, and the result joins the two.
func Create(ctx context.Context, c *coll.Comm, ranks []int) (*ch4.Comm, error) {
	mine := record{call: creating, key: slices.Index(ranks, c.Rank()), digest: Digest(ranks)}
	if mine.key < 0 {
		mine.color, ranks = -1, nil
	} else if !c.IsInter() {
		mine.color = ranks[0] // which no other list has
	}
	s := split{label: label{word: "create"}, mine: mine}
	s.check = func(all []record) error {
		local := all[c.Local().Start:][:c.Local().Size]
		for _, rank := range ranks {
			if local[rank].digest != mine.digest {
				return fault.Mismatch.Errorf("rank %d is in the group, and passes another", rank)
			}
		}
		// A rank that is not listed could still have this color, by listing the same first rank.
		for rank := range local {
			if local[rank].digest != mine.digest {
				local[rank].color = -1
			}
		}
		return nil
	}
	return s.run(ctx, c, "create")
}

// Digest returns a hash of a list, by which members compare their arguments.
func Digest[T int | bool](list []T) uint32 {
	return crc32.ChecksumIEEE(mem.Cast[byte](list))
}

// Merge returns an intracommunicator of both groups. The one that passes high comes
// second; if both pass the same, the parent or the acceptor comes first.
func Merge(ctx context.Context, c *coll.Comm, high bool) (*ch4.Comm, error) {
	if !c.IsInter() {
		return nil, fault.Arg.Errorf("not an intercommunicator")
	}
	s := split{label: label{word: "merge"}, mine: record{call: merging}}
	if high {
		s.mine.key = 1
	}
	s.check = func(all []record) error {
		for member, boundary := 1, boundaryOf(c.Comm); member < len(all); member++ {
			if member != boundary && all[member].key != all[member-1].key {
				return coll.Agreed(fault.Mismatch.Errorf(
					"%s passes another value of high than the rank before it", nameOf(c.Comm, member)))
			}
		}
		return nil
	}
	return s.run(ctx, c, "merge")
}
