package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/methane/methane/av"
)

// needs returns the processes that a rank's calls wait for, and cannot end without.
func (r *Rank) needs(known map[av.Name]*Rank) (needed []*Rank) {
	// The runtime's own goroutines hold the program up only if it waits for their work.
	awaitsTask := slices.ContainsFunc(r.shown(), func(c Call) bool {
		return slices.ContainsFunc(c.For.First, func(t Transfer) bool { return t.Kind == Task })
	})
	for _, c := range r.Calls {
		if c.Any || !c.visible() && !awaitsTask {
			continue
		}
		for _, t := range c.For.First {
			if t.Who != nil && known[*t.Who] != nil {
				needed = append(needed, known[*t.Who])
			}
		}
	}
	return needed
}

// findCycles returns cycles that have no rank in common.
func findCycles(ranks []Rank, known map[av.Name]*Rank) (cycles [][]*Rank) {
	const done = -1
	depth := map[*Rank]int{} // on the path, from 1
	var path []*Rank
	var visit func(r *Rank) (found bool)
	visit = func(r *Rank) bool {
		if d := depth[r]; d != 0 {
			if d != done {
				cycles = append(cycles, slices.Clone(path[d-1:]))
			}
			return d != done
		}
		path = append(path, r)
		depth[r] = len(path)
		found := slices.ContainsFunc(r.needs(known), visit)
		path = path[:len(path)-1]
		depth[r] = done
		return found
	}
	for i := range ranks {
		visit(&ranks[i])
	}
	return cycles
}

// collective names the collective that a rank waits in, or returns "".
func (r *Rank) collective() string {
	for _, c := range r.shown() {
		if len(c.For.First) > 0 && c.For.First[0].Kind >= Step {
			return c.Name + " " + c.For.First[0].Task + " " + c.For.First[0].Comm
		}
	}
	return ""
}

// shorten leaves out the ranks that only pass a wait on within a collective, as their
// order is the algorithm's and not the program's.
func shorten(cycle []*Rank) []*Rank {
	var kept []*Rank
	for i, r := range cycle {
		before := cycle[(i+len(cycle)-1)%len(cycle)]
		if r.collective() == "" || r.collective() != before.collective() {
			kept = append(kept, r)
		}
	}
	if len(kept) < 2 {
		return cycle
	}
	return kept
}

func describeCycles(ranks []Rank, known map[av.Name]*Rank) (lines []string) {
	const maxCycles, maxSteps = 4, 8
	cycles := findCycles(ranks, known)
	for _, cycle := range cycles[:min(len(cycles), maxCycles)] {
		cycle = shorten(cycle)
		lowest := slices.MinFunc(cycle, func(a, b *Rank) int { return a.Compare(b.ID) })
		start := slices.Index(cycle, lowest)
		var steps []string
		for i := range len(cycle) + 1 {
			steps = append(steps, cycle[(start+i)%len(cycle)].String())
		}
		if len(steps) > maxSteps {
			from, to := maxSteps/2, len(steps)-2
			steps = slices.Replace(steps, from, to, fmt.Sprintf("(%d more)", to-from))
		}
		lines = append(lines, "a cycle of waits: "+strings.Join(steps, " -> "))
	}
	if more := len(cycles) - maxCycles; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more cycles", more))
	}
	return lines
}
