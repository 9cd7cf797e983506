package hosts

import (
	"slices"

	"github.com/methane/methane/internal/launch"
)

// A Mapping says where the ranks of a program go. Programs that share one follow each
// other through its slots.
type Mapping struct {
	Entries []Entry
	PerHost int  // if not 0, it replaces every host's slots
	ByNode  bool // the hosts take one rank each in turn
	// Exact says that the user has chosen these slots for these programs. Otherwise they
	// are the hosts' room, and those that earlier programs have taken are passed over.
	Exact bool
}

// A turn is a host, and how many consecutive ranks it takes before the next host does.
type turn struct {
	host  launch.Host
	slots int
}

func countSlots(turns []turn) (n int) {
	for _, s := range turns {
		n += s.slots
	}
	return n
}

// merge gives each host one turn, in the order of their first mention.
func merge(turns []turn) (merged []turn) {
	index := map[launch.Host]int{}
	for _, s := range turns {
		if i, seen := index[s.host]; seen {
			merged[i].slots += s.slots
		} else {
			index[s.host] = len(merged)
			merged = append(merged, s)
		}
	}
	return merged
}

// evenly gives each host one turn of n slots.
func evenly(turns []turn, n int) []turn {
	turns = merge(turns)
	for i := range turns {
		turns[i].slots = n
	}
	return turns
}

// interleave returns turns of one slot, by which the hosts take so many ranks in turn.
// A host that is full misses its turn, unless the ranks would overfill the hosts anyway.
func interleave(turns []turn, ranks int) (single []turn) {
	if ranks > countSlots(turns) {
		return evenly(turns, 1)
	}
	open := merge(turns)
	for round := 1; len(open) > 0 && len(single) < ranks; round++ {
		for _, s := range open {
			single = append(single, turn{s.host, 1})
		}
		open = slices.DeleteFunc(open, func(s turn) bool { return s.slots == round })
	}
	return single
}

// inTurn returns a function that goes round the slots of turns. It passes over as many of
// each host's as are taken, and changes that map.
func inTurn(turns []turn, taken map[launch.Host]int) func() launch.Host {
	index, left := -1, 0
	return func() launch.Host {
		for left == 0 {
			index = (index + 1) % len(turns)
			s := turns[index]
			passed := min(taken[s.host], s.slots)
			if passed > 0 {
				taken[s.host] -= passed
			}
			left = s.slots - passed
		}
		left--
		return turns[index].host
	}
}
