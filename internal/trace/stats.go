package trace

import (
	"cmp"
	"fmt"
	"io"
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
			slowest := slices.MaxFunc(keys(byRank), func(a, b explain.ID) int {
				return cmp.Compare(byRank[a].Waiting, byRank[b].Waiting)
			})
			longest := byRank[slowest].Waiting
			waiting = fmt.Sprintf("%v\t%v on rank %v", roughly(sum.Waiting), roughly(longest), slowest)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\n", name, sum.Calls, sum.Bytes, waiting)
	}
	table.Flush()
	c.describeLinks(&text)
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

// describeLinks writes a line for each set of ranks that one transport joins, such as those of a host.
func (c *Collector) describeLinks(text io.Writer) {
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
			var ranks []explain.ID
			reached := []explain.ID{first} // and then both ends of each link
			for i := 0; i < len(reached); i++ {
				if next, ok := unvisited[reached[i]]; ok {
					delete(unvisited, reached[i])
					ranks = append(ranks, reached[i])
					reached = append(reached, next...)
				}
			}
			if n := len(reached) / 2; n == 1 {
				fmt.Fprintf(text, "%s: 1 connection among %s\n", transport, explain.Ranks(ranks))
			} else if n > 1 {
				fmt.Fprintf(text, "%s: %d connections among %s\n", transport, n, explain.Ranks(ranks))
			}
		}
	}
}
