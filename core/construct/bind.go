package construct

import (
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

	// The last name that was made here, since loops make the same one again and again.
	parent, name string
	label        label
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// A label is the last part of a communicator's name, such as "dup" or "split(3)".
type label struct {
	word     string
	number   int
	numbered bool
}

// bind gives child the listed members of parent, which must be held. The boundary is where an
// intercommunicator's second group starts, or 0. Their context ids are in s.shape.Contexts.
func (s *scratch) bind(child, parent *ch4.Comm, l label, members []int, boundary int) error {
	if s.name == "" || s.parent != parent.Name() || s.label != l {
		suffix := l.word
		if l.numbered {
			suffix += "(" + strconv.Itoa(l.number) + ")"
		}
		s.parent, s.label, s.name = parent.Name(), l, Name(parent, suffix)
	}
	s.shape.Name, s.shape.Members = s.name, parent.Members().Select(members)
	s.shape.Me, s.shape.Boundary = slices.Index(members, parent.Me()), boundary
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
