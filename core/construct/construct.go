// Package construct makes communicators out of others.
//
// Every constructor has the same three steps: reserve a context id, learn the other
// members' ids together with whatever else decides the membership, and bind.
package construct

import (
	"cmp"
	"context"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/fault"
)

// A chooser returns the parent's members that the new communicator has, in order and
// appended to room, and its boundary. No members means that this process gets no communicator.
type chooser func(all ballots, room []int) (members []int, boundary int, err error)

// derive is collective over all of c's members.
func derive(ctx context.Context, c *coll.Comm, operation string, l label, color, key int, choose chooser) (*ch4.Comm, error) {
	child := c.Device().NewComm()
	bound := false
	err := c.Run(ctx, operation, func(k *coll.Call) (err error) {
		bound, err = elect(k, child, c.Comm, l, ballot{child.ID(), int64(color), int64(key)}, choose)
		return err
	})
	return keep(child, bound, err)
}

// elect gathers the ballots, and binds child unless this process gets no communicator.
func elect(k *coll.Call, child, parent *ch4.Comm, l label, mine ballot, choose chooser) (bound bool, _ error) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	size := parent.Members().Size()
	w.ballots = slices.Grow(w.ballots[:0], size*ballotBytes)[:size*ballotBytes]
	if err := w.ballots.gather(k, parent, mine, nil); err != nil {
		return false, err
	}
	w.members = slices.Grow(w.members[:0], size)
	members, boundary, err := choose(w.ballots, w.members)
	if len(members) == 0 {
		return false, err
	}
	return true, w.bind(child, parent, l, members, boundary, func(i int) uint64 { return w.ballots.at(members[i]).context })
}

func keep(child *ch4.Comm, bound bool, err error) (*ch4.Comm, error) {
	if err != nil || !bound {
		_ = child.Close() // nothing was promised a receive on it
		return nil, err
	}
	return child, nil
}

// bind gives child the listed members of parent, which must be held.
func (w *workspace) bind(child, parent *ch4.Comm, l label, members []int, boundary int, contextOf func(i int) uint64) error {
	s := &w.shape
	s.Name, s.Me, s.Boundary, s.Contexts = w.nameOf(parent, l), slices.Index(members, parent.Me()), boundary, s.Contexts[:0]
	s.Members = parent.Members().Select(members)
	for i := range members {
		s.Contexts = append(s.Contexts, contextOf(i))
	}
	return child.Bind(s)
}

// Name returns the name of a communicator that was made from parent.
func Name(parent *ch4.Comm, suffix string) string {
	const longest = 80 // or a chain of copies would take quadratic space
	name := parent.Name() + "/" + suffix
	if len(name) > longest {
		return "..." + name[len(name)-longest:]
	}
	return name
}

// groups returns the members of c's first group and of its second, which may be empty.
func groups(c *ch4.Comm) (first, second ch4.Span) {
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
	return derive(ctx, c, operation, label{word: operation}, 0, 0, everybody(c.Comm))
}

// StartDup is the nonblocking form of Dup. The communicator may be used once the request
// has succeeded, and must be closed in any case.
func StartDup(c *coll.Comm, operation string) (*ch4.Comm, ch4.Request) {
	child := c.Device().NewComm()
	return child, c.Start(operation, func(k *coll.Call) error {
		_, err := elect(k, child, c.Comm, label{word: operation}, ballot{context: child.ID()}, everybody(c.Comm))
		return err
	})
}

func everybody(c *ch4.Comm) chooser {
	return func(_ ballots, room []int) ([]int, int, error) {
		_, second := groups(c)
		return appendSpan(room, ch4.Span{Size: c.Members().Size()}), second.Start, nil
	}
}

// Split returns a communicator of the members with the same color, ordered by key and
// then by rank. It returns nil for a negative color, and where an intercommunicator's
// other group has nobody of that color.
func Split(ctx context.Context, c *coll.Comm, color, key int) (*ch4.Comm, error) {
	return split(ctx, c, label{"split", color, true}, color, key)
}

// SplitNode splits by host.
func SplitNode(ctx context.Context, c *coll.Comm, key int) (*ch4.Comm, error) {
	return split(ctx, c, label{word: "node"}, HostColor(c.Comm), key)
}

// HostColor returns the color with which Split divides by host.
func HostColor(c *ch4.Comm) int { return int(c.Device().Host() >> 1) }

func split(ctx context.Context, c *coll.Comm, l label, color, key int) (*ch4.Comm, error) {
	return derive(ctx, c, "split", l, color, key, func(all ballots, members []int) (_ []int, boundary int, _ error) {
		if color < 0 {
			return nil, 0, nil
		}
		pick := func(span ch4.Span) int {
			start := len(members)
			for member := span.Start; member < span.Start+span.Size; member++ {
				if all.at(member).color == int64(color) {
					members = append(members, member)
				}
			}
			slices.SortFunc(members[start:], func(a, b int) int { return cmp.Or(cmp.Compare(all.at(a).key, all.at(b).key), a-b) })
			return len(members) - start
		}
		first, second := groups(c.Comm)
		if boundary = pick(first); second.Size == 0 {
			return members, 0, nil
		}
		if pick(second) == 0 || boundary == 0 {
			return nil, 0, nil
		}
		return members, boundary, nil
	})
}

// Merge returns an intracommunicator of both groups. The one that passes high comes
// second; if both pass the same, the parent or the acceptor comes first.
func Merge(ctx context.Context, c *coll.Comm, high bool) (*ch4.Comm, error) {
	key := 0
	if high {
		key = 1
	}
	return derive(ctx, c, "merge", label{word: "merge"}, 0, key, func(all ballots, room []int) ([]int, int, error) {
		first, second := groups(c.Comm)
		if second.Size == 0 {
			return nil, 0, coll.Agreed(fault.Arg.Errorf("not an intercommunicator"))
		}
		for _, span := range []ch4.Span{first, second} {
			for rank := range span.Size {
				if all.at(span.Start+rank).key != all.at(span.Start).key {
					return nil, 0, coll.Agreed(fault.Mismatch.Errorf("ranks 0 and %d of one group pass different values of high", rank))
				}
			}
		}
		if all.at(first.Start).key > all.at(second.Start).key {
			first, second = second, first
		}
		return appendSpan(appendSpan(room, first), second), 0, nil
	})
}

// Subset returns a communicator of the given members of c, in that order, or nil if this
// process is not among them. It is collective over those members only. Calls that may
// run at once need different tags.
func Subset(ctx context.Context, c *ch4.Comm, members []int, tag uint64, suffix string) (*ch4.Comm, error) {
	plane := ch4.Creation
	if len(members) == 1 { // it needs no message, and so no healthy communicator
		plane = ch4.Agreement
	}
	if err := c.Hold(plane); err != nil {
		return nil, err
	}
	defer c.Release()
	me := slices.Index(members, c.Me())
	digest, err := checkSubset(c, members)
	if me < 0 {
		return nil, err
	}
	child := c.Device().NewComm()
	all := make(ballots, len(members)*ballotBytes)
	mine := ballot{child.ID(), digest, int64(tag)}
	if all.set(me, mine); err == nil {
		err = coll.Among(ctx, c, members, ch4.Creation.Tag(tag), all)
	}
	for i := 0; i < len(members) && err == nil; i++ {
		if theirs := all.at(i); theirs.color != mine.color || theirs.key != mine.key {
			err = fault.Mismatch.Errorf("rank %d passes other ranks or another tag", members[i])
		}
	}
	if err == nil {
		err = new(workspace).bind(child, c, label{word: suffix}, members, 0, func(i int) uint64 { return all.at(i).context })
	}
	if err != nil {
		c.RevokeAfter("subset", err)
	}
	return keep(child, true, err)
}

func checkSubset(c *ch4.Comm, members []int) (digest int64, err error) {
	if c.IsInter() {
		return 0, fault.Arg.Errorf("not an intracommunicator")
	}
	seen := make(map[int]bool, len(members))
	for _, member := range members {
		if !c.Local().Has(member) {
			return 0, fault.Rank.Errorf("%d is not between 0 and %d", member, c.Local().Size-1)
		}
		if seen[member] {
			return 0, fault.Rank.Errorf("%d is listed twice", member)
		}
		seen[member], digest = true, digest*1_000_003+int64(member)+1
	}
	return digest, nil
}
