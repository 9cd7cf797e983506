package pmi

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// A block of a process mapping puts perNode ranks on each of nodes
// consecutive nodes. The blocks repeat until every rank has a place.
type block struct{ first, nodes, perNode int }

// formatMapping describes nodeOf, the node of each rank. It returns "" if the
// description would not fit in a PMI-1 value.
func formatMapping(nodeOf []int) string {
	var blocks []block
	for node, ranks := range runs(nodeOf) {
		last := len(blocks) - 1
		if last >= 0 && blocks[last].perNode == ranks && blocks[last].first+blocks[last].nodes == node {
			blocks[last].nodes++
		} else {
			blocks = append(blocks, block{node, 1, ranks})
		}
	}
	text := []byte("(vector")
	for _, b := range blocks {
		text = fmt.Appendf(text, ",(%d,%d,%d)", b.first, b.nodes, b.perNode)
	}
	if len(text) >= maxStandardValue-1 {
		return ""
	}
	return string(text) + ")"
}

// runs yields each stretch of equal values, as the value and the length.
func runs[T comparable](values []T) iter.Seq2[T, int] {
	return func(yield func(T, int) bool) {
		start := 0
		for i, value := range values {
			if i+1 == len(values) || values[i+1] != value {
				if !yield(value, i+1-start) {
					return
				}
				start = i + 1
			}
		}
	}
}

// localRanks returns those of size ranks that share a node with rank, or none if
// mapping is not a plain list of blocks.
func localRanks(mapping string, rank, size int) (local []int) {
	list, ok := strings.CutPrefix(mapping, "(vector,(")
	var period []int32 // the node of each rank, until the blocks repeat
	for text := range strings.SplitSeq(strings.TrimSuffix(list, "))"), "),(") {
		var b block
		_, err := fmt.Sscanf(text+"\n", "%d,%d,%d\n", &b.first, &b.nodes, &b.perNode)
		inRange := min(b.first+1, b.nodes, b.perNode) > 0 && max(b.first, b.nodes, b.perNode) <= MaxRanks
		if !ok || err != nil || !inRange {
			return nil
		}
		for i := range min(b.nodes*b.perNode, size-len(period)) {
			period = append(period, int32(b.first+i/b.perNode))
		}
	}
	for other := range size {
		if period[other%len(period)] == period[rank%len(period)] {
			local = append(local, other)
		}
	}
	return local
}

// A list of ranks is written as rising numbers and ranges, as in 0-3,8. PMIx's lists have that form too.

func formatRange(first, last int) string { return strconv.Itoa(first) + "-" + strconv.Itoa(last) }

// formatLocalRanks takes the node of each rank, and returns the list of each node's ranks.
func formatLocalRanks(nodeOf []int) map[int]string {
	ranges, first := map[int][]string{}, 0
	for node, ranks := range runs(nodeOf) {
		ranges[node] = append(ranges[node], formatRange(first, first+ranks-1))
		first += ranks
	}
	lists := map[int]string{}
	for node := range ranges {
		lists[node] = strings.Join(ranges[node], ",")
	}
	return lists
}

// parseRanks returns none unless all of the list are ranks of a job of the given size.
func parseRanks(list string, size int) (ranks []int) {
	for text := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(text, "-")
		first, badFirst := strconv.Atoi(from)
		last, badLast := strconv.Atoi(cmp.Or(to, from))
		if badFirst != nil || badLast != nil || last >= size || len(ranks)+last-first >= size {
			return nil
		}
		for rank := first; rank <= last; rank++ {
			ranks = append(ranks, rank)
		}
	}
	slices.Sort(ranks)
	return ranks
}
