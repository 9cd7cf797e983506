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

// A share is a host, and how many ranks it takes in its turn.
type share struct {
	host  launch.Host
	slots int
}

func countSlots(shares []share) (n int) {
	for _, s := range shares {
		n += s.slots
	}
	return n
}

// merge gives each host one share, in the order of their first mention.
func merge(shares []share) (merged []share) {
	index := map[launch.Host]int{}
	for _, s := range shares {
		if i, seen := index[s.host]; seen {
			merged[i].slots += s.slots
		} else {
			index[s.host] = len(merged)
			merged = append(merged, s)
		}
	}
	return merged
}

// evenly gives each host one share of n slots.
func evenly(shares []share, n int) []share {
	shares = merge(shares)
	for i := range shares {
		shares[i].slots = n
	}
	return shares
}

// interleave returns shares of one slot, by which the hosts take so many ranks in turn.
// A host that is full misses its turn, unless the ranks would overfill the hosts anyway.
func interleave(shares []share, ranks int) (turns []share) {
	if ranks > countSlots(shares) {
		return evenly(shares, 1)
	}
	open := merge(shares)
	for round := 1; len(open) > 0 && len(turns) < ranks; round++ {
		for _, s := range open {
			turns = append(turns, share{s.host, 1})
		}
		open = slices.DeleteFunc(open, func(s share) bool { return s.slots == round })
	}
	return turns
}

// inTurn returns a function that goes round the slots of shares. It passes over as many of
// each host's as are taken, and changes that map.
func inTurn(shares []share, taken map[launch.Host]int) func() launch.Host {
	index, left := -1, 0
	return func() launch.Host {
		for left == 0 {
			index = (index + 1) % len(shares)
			s := shares[index]
			passed := min(taken[s.host], s.slots)
			if passed > 0 {
				taken[s.host] -= passed
			}
			left = s.slots - passed
		}
		left--
		return shares[index].host
	}
}
