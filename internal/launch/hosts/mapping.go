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
	ByNode  bool // ranks go to the hosts round-robin
	// Exact says that the user has chosen these slots for these programs. Otherwise the slots
	// are the hosts' capacity, and those that earlier programs have filled are skipped.
	Exact bool

	blocks []block            // set by the pool
	next   func() launch.Host // gives the host of the next rank, once the first has been placed
}

// A block is a host, and how many consecutive ranks it takes before the next host does.
type block struct {
	host  launch.Host
	slots int
}

func countSlots(blocks []block) (n int) {
	for _, b := range blocks {
		n += b.slots
	}
	return n
}

// merge gives each host one block, in the order of their first mention.
func merge(blocks []block) (merged []block) {
	index := map[launch.Host]int{}
	for _, b := range blocks {
		if i, seen := index[b.host]; seen {
			merged[i].slots += b.slots
		} else {
			index[b.host] = len(merged)
			merged = append(merged, b)
		}
	}
	return merged
}

// evenly gives each host one block of n slots.
func evenly(blocks []block, n int) []block {
	blocks = merge(blocks)
	for i := range blocks {
		blocks[i].slots = n
	}
	return blocks
}

// interleave returns blocks of one slot, that spread so many ranks over the hosts round-robin.
// A host that is full is skipped, unless the ranks would overfill the hosts anyway.
func interleave(blocks []block, ranks int) (single []block) {
	if ranks > countSlots(blocks) {
		return evenly(blocks, 1)
	}
	open := merge(blocks)
	for round := 1; len(open) > 0 && len(single) < ranks; round++ {
		for _, b := range open {
			single = append(single, block{b.host, 1})
		}
		open = slices.DeleteFunc(open, func(b block) bool { return b.slots == round })
	}
	return single
}

// roundRobin returns a function that cycles through the slots of blocks. It first skips as many of
// each host's slots as taken says, and counts those down in that map.
func roundRobin(blocks []block, taken map[launch.Host]int) func() launch.Host {
	index, left := -1, 0
	return func() launch.Host {
		for left == 0 {
			index = (index + 1) % len(blocks)
			b := blocks[index]
			passed := min(taken[b.host], b.slots)
			if passed > 0 {
				taken[b.host] -= passed
			}
			left = b.slots - passed
		}
		left--
		return blocks[index].host
	}
}
