// Package explain says why a job hangs. Each rank describes itself in a [State], when it
// is asked and at no cost before, and [Describe] turns the answers into a few lines.
package explain

import (
	"slices"
	"time"

	"github.com/methane/methane/av"
)

// A State is what a process is doing at one moment.
type State struct {
	Names     []av.Name // its own, one for each session
	Calls     []Call
	MoreCalls int  // of the program's, for which there was no room
	Pending   List // started, with no call asleep on them
	Unmatched List // messages that no receive has taken
}

// A Call is a goroutine that is at some place.
type Call struct {
	Place
	Waited time.Duration // if it sleeps on transfers
	For    List
	Any    bool // one of them would end the wait
}

// A List has the first few of some transfers.
type List struct {
	First []Transfer `json:",omitempty"`
	Count int        `json:",omitempty"`
}

// Add counts a transfer, and describes it only if there is room.
func (l *List) Add(describe func() Transfer) {
	const shown = 4
	l.Count++
	if len(l.First) < shown {
		l.First = append(l.First, describe())
	}
}

// A Kind is a sort of [Transfer].
type Kind uint8

// The kinds.
const (
	Send Kind = iota
	Receive
	Probe
	Step // of a collective, or of other work whose messages the program does not see
	Task // such work as a whole
)

// Any stands for a wildcard, as a peer or a tag.
const Any = -1

// A Transfer is an operation that has not ended, or a message.
type Transfer struct {
	Kind      Kind
	Task      string `json:",omitempty"`
	Comm      string
	Me, Size  int // this process's rank in it, and the number of possible peers
	Peer, Tag int
	Who       *av.Name `json:",omitempty"` // the peer, if there is a certain one
}

// AddStacks adds the goroutines that are in MPI but not asleep in the device, or if none
// is in MPI at all, those that run the program's own code. It completes the state.
func (s *State) AddStacks(stacks [][]uintptr) {
	var inside, outside []Place
	for _, stack := range stacks {
		switch place := Locate(stack); {
		case place.Site == "" && place.Name == "":
		case place.Outside:
			outside = append(outside, place)
		default:
			inside = append(inside, place)
		}
	}
	if len(inside) == 0 && !slices.ContainsFunc(s.Calls, Call.visible) {
		inside = outside
	}
	slices.SortFunc(inside, Place.compare)
	inside = slices.DeleteFunc(slices.Compact(inside), func(place Place) bool {
		return slices.ContainsFunc(s.Calls, func(c Call) bool { return c.Place == place })
	})
	shown := s.shown()
	for _, place := range inside {
		shown = append(shown, Call{Place: place})
	}

	// A process may have many goroutines. The runtime's own calls, which only serve to find
	// cycles, take no room from the program's.
	const maxCalls = 8
	hidden := slices.DeleteFunc(s.Calls, Call.visible)
	s.MoreCalls = max(len(shown)-maxCalls, 0)
	s.Calls = slices.Concat(shown[:len(shown)-s.MoreCalls], hidden[:min(len(hidden), maxCalls)])
}

// shown returns the program's calls.
func (s *State) shown() []Call {
	return slices.DeleteFunc(slices.Clone(s.Calls), func(c Call) bool { return !c.visible() })
}

// visible reports whether the call is the program's, and not the runtime's own.
func (c Call) visible() bool { return c.Name != "" || c.Site != "" }
