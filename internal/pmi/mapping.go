package pmi

import (
	"fmt"
	"strings"
)

// A block of a process mapping puts perNode ranks on each of nodes
// consecutive nodes. The blocks repeat until every rank has a place.
type block struct{ first, nodes, perNode int }

// formatMapping describes nodeOf, the node of each rank. It returns "" if the
// description would not fit in a PMI-1 value.
func formatMapping(nodeOf []int) string {
	var blocks []block
	for start := 0; start < len(nodeOf); {
		node, end := nodeOf[start], start
		for end < len(nodeOf) && nodeOf[end] == node {
			end++
		}
		if last := len(blocks) - 1; last >= 0 && blocks[last].perNode == end-start && blocks[last].first+blocks[last].nodes == node {
			blocks[last].nodes++
		} else {
			blocks = append(blocks, block{node, 1, end - start})
		}
		start = end
	}
	text := []byte("(vector")
	for _, b := range blocks {
		if text = fmt.Appendf(text, ",(%d,%d,%d)", b.first, b.nodes, b.perNode); len(text) >= maxStandardValue-1 {
			return ""
		}
	}
	return string(text) + ")"
}

// parseMapping returns nil for anything but a plain list of blocks.
func parseMapping(mapping string) []block {
	list, ok := strings.CutPrefix(mapping, "(vector,(")
	if !ok {
		return nil
	}
	var blocks []block
	for text := range strings.SplitSeq(strings.TrimSuffix(list, "))"), "),(") {
		var b block
		_, err := fmt.Sscanf(text+"\n", "%d,%d,%d\n", &b.first, &b.nodes, &b.perNode)
		if err != nil || b.first < 0 || b.nodes < 1 || b.perNode < 1 || max(b.first, b.nodes, b.perNode) > MaxRanks {
			return nil
		}
		blocks = append(blocks, b)
	}
	return blocks
}

// localSize returns how many of size ranks share a node with rank, or 0 if
// mapping does not say. Its cost does not depend on size.
func localSize(mapping string, rank, size int) int {
	blocks := parseMapping(mapping)
	period := 0
	for _, b := range blocks {
		period += b.nodes * b.perNode
	}
	if period == 0 {
		return 0
	}
	node, offset := 0, rank%period
	for _, b := range blocks {
		if offset < b.nodes*b.perNode {
			node = b.first + offset/b.perNode
			break
		}
		offset -= b.nodes * b.perNode
	}
	count, start := 0, 0
	for _, b := range blocks {
		if node >= b.first && node < b.first+b.nodes {
			from := start + (node-b.first)*b.perNode
			count += size/period*b.perNode + min(max(size%period-from, 0), b.perNode)
		}
		start += b.nodes * b.perNode
	}
	return count
}
