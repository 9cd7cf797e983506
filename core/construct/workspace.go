package construct

import (
	"strconv"
	"sync"

	"github.com/methane/methane/ch4"
)

// A workspace is the temporary memory of one constructor. Allocating it afresh would cost
// more than the exchange between the ranks.
type workspace struct {
	ballots ballots
	members []int
	shape   ch4.Shape

	// The last name that was made here: loops make the same one again and again.
	parent, name string
	label        label
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// A label is the last part of a communicator's name, such as "dup" or "split(3)".
type label struct {
	word     string
	number   int
	numbered bool
}

func (w *workspace) nameOf(parent *ch4.Comm, l label) string {
	if w.name == "" || w.parent != parent.Name() || w.label != l {
		suffix := l.word
		if l.numbered {
			suffix += "(" + strconv.Itoa(l.number) + ")"
		}
		w.parent, w.label, w.name = parent.Name(), l, Name(parent, suffix)
	}
	return w.name
}
