package trace

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/methane/methane/internal/explain"
)

// Stats returns a table of the calls of all ranks, and the transports between them.
func (c *Collector) Stats() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "call\tcount\tbytes\twaiting\tlongest")
	for _, name := range slices.Sorted(maps.Keys(c.totals)) {
		byRank := c.totals[name]
		var sum totals
		for _, t := range byRank {
			sum = sum.plus(t)
		}
		waiting := "-\t-"
		if sum.Waiting > 0 {
			slowest := slices.MaxFunc(keys(byRank), func(a, b explain.ID) int { return cmp.Compare(byRank[a].Waiting, byRank[b].Waiting) })
			waiting = fmt.Sprintf("%v\t%v on rank %v", roughly(sum.Waiting), roughly(byRank[slowest].Waiting), slowest)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\n", name, sum.Calls, sum.Bytes, waiting)
	}
	table.Flush()
	for _, island := range c.islands() {
		noun := "connections"
		if island.links == 1 {
			noun = "connection"
		}
		fmt.Fprintf(&text, "%s: %d %s among %s\n", island.transport, island.links, noun, explain.Ranks(island.ranks))
	}
	return text.String()
}

func keys[V any](m map[explain.ID]V) []explain.ID {
	return slices.SortedFunc(maps.Keys(m), explain.ID.Compare)
}

// roughly rounds to three digits.
func roughly(d time.Duration) time.Duration {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

// An island is ranks that one transport joins, such as those of a host.
type island struct {
	transport string
	ranks     []explain.ID
	links     int
}

func (c *Collector) islands() (islands []island) {
	neighbours := map[string]map[explain.ID][]explain.ID{} // by transport
	for l := range c.links {
		a, knownA := c.names[l.Self]
		b, knownB := c.names[l.Peer]
		if !knownA || !knownB { // one end is outside this launcher's jobs
			a = cmp.Or(a, b)
			b = a
		}
		if neighbours[l.Transport] == nil {
			neighbours[l.Transport] = map[explain.ID][]explain.ID{}
		}
		n := neighbours[l.Transport]
		n[a] = append(n[a], b)
		n[b] = append(n[b], a)
	}
	for _, transport := range slices.Sorted(maps.Keys(neighbours)) {
		unvisited := neighbours[transport]
		for _, first := range keys(unvisited) {
			found, linkEnds := island{transport: transport}, 0
			for queue := []explain.ID{first}; len(queue) > 0; queue = queue[1:] {
				if next, ok := unvisited[queue[0]]; ok {
					delete(unvisited, queue[0])
					found.ranks, linkEnds, queue = append(found.ranks, queue[0]), linkEnds+len(next), append(queue, next...)
				}
			}
			if found.links = linkEnds / 2; found.links > 0 {
				islands = append(islands, found)
			}
		}
	}
	return islands
}
