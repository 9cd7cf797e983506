package coll

import (
	"math/bits"

	"github.com/methane/methane/ch4"
)

// A team is the members among which an algorithm runs, numbered from 0 as ranks.
type team struct {
	size, me int
	start    int   // the first member, if they are consecutive
	members  []int // or all of them
}

func (c *Comm) spanTeam(span ch4.Span) team {
	return team{size: span.Size, me: c.Me() - span.Start, start: span.Start}
}

// member returns the member index of a rank.
func (t *team) member(rank int) int {
	if t.members != nil {
		return t.members[rank]
	}
	return t.start + rank
}

// wrap returns the rank at a position on the ring, which is less than a turn away.
func (t *team) wrap(position int) int {
	switch {
	case position < 0:
		return position + t.size
	case position >= t.size:
		return position - t.size
	}
	return position
}

// beside returns the member that is so many places after this one on the ring.
func (t *team) beside(distance int) int { return t.member(t.wrap(t.me + distance)) }

// A tree is the order in which a team's operands are combined. Every algorithm follows
// it, so the choice among them never changes the bits of a result, and operations need
// not commute. It is a perfect binary tree whose first leaves are pairs of ranks.
type tree struct{ leaves, pairs int }

func treeOf(ranks int) tree {
	leaves := 1 << (bits.Len(uint(ranks)) - 1)
	return tree{leaves, ranks - leaves}
}

// leaf returns the leaf that a rank belongs to.
func (t tree) leaf(rank int) int { return max(rank/2, rank-t.pairs) }

// first returns the lowest rank of a leaf.
func (t tree) first(leaf int) int { return leaf + min(leaf, t.pairs) }

// speaker returns the rank that acts for a leaf: the root if that is in it.
func (t tree) speaker(leaf, root int) int {
	if t.leaf(root) == leaf {
		return root
	}
	return t.first(leaf)
}

// pieces is contiguous memory with a piece for each rank.
type pieces struct {
	data    []byte
	offsets []int // where each starts, and the last ends; or nil if they are regular
	each    int   // the size of a regular piece; the last ones may be cut short
}

func equalPieces(data []byte, n int) pieces { return pieces{data: data, each: len(data) / n} }

// slicesOf cuts data into n nearly equal pieces of whole units.
func slicesOf(data []byte, n, unit int) pieces {
	return pieces{data: data, each: (len(data) + n*unit - 1) / (n * unit) * unit}
}

func (p pieces) offset(i int) int {
	if p.offsets != nil {
		return p.offsets[i]
	}
	return min(i*p.each, len(p.data))
}

// run returns the pieces from one rank up to another.
func (p pieces) run(from, to int) []byte { return p.data[p.offset(from):p.offset(to)] }

func (p pieces) at(i int) []byte { return p.run(i, i+1) }
