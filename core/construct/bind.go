package construct

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/methane/methane/ch4"
)

// A scratch is the temporary memory of one constructor. Allocating it afresh would cost more
// than the exchange between the ranks.
type scratch struct {
	records []record
	members []int
	shape   ch4.Shape

	// What the name in shape was made of, since loops make the same one again and again.
	parent string
	label  label
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// A label is the last part of a communicator's name, such as "dup" or "split(3)".
type label struct {
	word     string
	number   int
	numbered bool
}

// bindColor gives child the members of parent whose records have the color of mine. It leaves
// child unbound if one group of an intercommunicator has none.
func (s *scratch) bindColor(child, parent *ch4.Comm, l label, mine *record) error {
	all, second := s.records, boundaryOf(parent)
	if mine.call == merging {
		second = 0
	}
	s.members = appendColor(s.members[:0], all[:second], 0, mine.color)
	boundary := len(s.members)
	s.members = appendColor(s.members, all, second, mine.color)
	if second > 0 && (boundary == 0 || boundary == len(s.members)) {
		return nil
	}
	s.shape.Contexts = s.shape.Contexts[:0]
	for _, member := range s.members {
		s.shape.Contexts = append(s.shape.Contexts, all[member].context)
	}
	return s.bind(child, parent, l, s.members, boundary)
}

// appendColor appends the members from first on that have a color, in the order of their keys.
func appendColor(members []int, all []record, first, color int) []int {
	start := len(members)
	for member := first; member < len(all); member++ {
		if all[member].color == color {
			members = append(members, member)
		}
	}
	if len(members) > start+1 {
		slices.SortFunc(members[start:], func(a, b int) int {
			return cmp.Or(cmp.Compare(all[a].key, all[b].key), a-b)
		})
	}
	return members
}

// boundaryOf returns the first member of c's second group, or 0 if it has only one.
func boundaryOf(c *ch4.Comm) int { return max(c.Local().Start, c.Remote().Start) }

// nameOf names a member in words that hold in both groups of an intercommunicator.
func nameOf(c *ch4.Comm, member int) string {
	switch boundary := boundaryOf(c); {
	case boundary == 0:
		return fmt.Sprint("rank ", member)
	case member >= boundary:
		return fmt.Sprintf("rank %d of the second group", member-boundary)
	}
	return fmt.Sprintf("rank %d of the first group", member)
}

// bind gives child the listed members of parent, which must be held. The boundary is where an
// intercommunicator's second group starts, or 0. Their context ids are in s.shape.Contexts.
func (s *scratch) bind(child, parent *ch4.Comm, l label, members []int, boundary int) error {
	if s.shape.Name == "" || s.parent != parent.Name() || s.label != l {
		suffix := l.word
		if l.numbered {
			suffix += "(" + strconv.Itoa(l.number) + ")"
		}
		s.parent, s.label = parent.Name(), l
		s.shape.Name = Name(parent, suffix)
	}
	s.shape.Members = parent.Members().Select(members)
	s.shape.Me = slices.Index(members, parent.Me())
	s.shape.Boundary = boundary
	return child.Bind(&s.shape)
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

// result returns child if it has been bound, and otherwise gives its context id back.
func result(child *ch4.Comm, err error) (*ch4.Comm, error) {
	if err != nil || child.Members().Size() == 0 {
		_ = child.Close() // no receive was promised on it
		return nil, err
	}
	return child, nil
}
