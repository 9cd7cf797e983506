package algo

import (
	"math/bits"

	"github.com/methane/methane/internal/mem"
)

// A Tree is the order in which a level's operands are combined. Every algorithm but the
// scans follows it, so the choice among them never changes the bits of a result, and operations
// need not commute. It is a perfect binary tree whose first leaves are pairs of ranks.
type Tree struct{ Leaves, Pairs int }

// TreeOf returns the tree of so many ranks.
func TreeOf(ranks int) Tree {
	leaves := 1 << (bits.Len(uint(ranks)) - 1)
	return Tree{leaves, ranks - leaves}
}

// Leaf returns the leaf that a rank belongs to.
func (t Tree) Leaf(rank int) int { return max(rank/2, rank-t.Pairs) }

// First returns the lowest rank of a leaf.
func (t Tree) First(leaf int) int { return leaf + min(leaf, t.Pairs) }

// Spare returns the room that Fold needs for the partial results of operands of one size.
func (t Tree) Spare(size int) int { return 2 * size * bits.Len(uint(t.Leaves)) }

// Combine sets dst to lower ∘ upper. dst may be either of them.
func (s *State) Combine(dst, lower, upper []byte) {
	if s.Err == nil && len(dst) > 0 {
		lower, upper = lower[:len(dst)], upper[:len(dst)]
		s.Op.Combine(mem.Base(dst), mem.Base(lower), mem.Base(upper), s.count(len(dst)))
	}
}

// CombineWith sets dst to own ∘ other, or to other ∘ own if other is from the lower ranks.
func (s *State) CombineWith(dst, own, other []byte, otherIsLower bool) {
	if otherIsLower {
		own, other = other, own
	}
	s.Combine(dst, own, other)
}

// count returns the elements in so many bytes, mostly without a division.
func (s *State) count(size int) int {
	if unit := uint(s.Op.Size); unit&(unit-1) == 0 {
		return size >> (bits.TrailingZeros(unit) & 63)
	}
	return size / s.Op.Size
}

// Whole rounds a size down to whole elements, of which it leaves at least one.
func (s *State) Whole(size int) int {
	if s.Op.Size == 0 {
		return max(size, 1)
	}
	return max(s.count(size), 1) * s.Op.Size
}

// Fold combines the operands of two or more ranks in dst, which may be one of them. It keeps
// partial results in spare, if that is long enough.
func (s *State) Fold(dst []byte, operands [][]byte, spare []byte) {
	switch {
	case len(operands) == 2 || len(dst) == 0:
		s.Combine(dst, operands[0], operands[1])
	case s.Op.Defer != nil:
		s.Op.Defer(func() { s.foldMany(dst, operands, spare) })
	default:
		s.foldMany(dst, operands, spare)
	}
}

func (s *State) foldMany(dst []byte, operands [][]byte, spare []byte) {
	const stride = 4 << 10 // which keeps the partial results in the first-level cache
	f := folding{Tree: TreeOf(len(operands)), operands: operands}
	step := min(len(dst), s.Whole(stride))
	if needed := f.Spare(step); len(spare) < needed {
		defer s.Release(s.Mark())
		spare = s.Temp(needed)
	}
	for ; f.at < len(dst); f.at += step {
		s.foldLeaves(&f, Cut(dst, f.at, step), spare, 0, f.Leaves)
	}
}

type folding struct {
	Tree
	operands [][]byte
	at       int
}

// foldLeaves returns the result of n leaves, which is in out unless it is a bare operand.
func (s *State) foldLeaves(f *folding, out, spare []byte, leaf, n int) []byte {
	size, rank := len(out), f.First(leaf)
	switch {
	case n == 2 && leaf >= f.Pairs, n == 1 && leaf < f.Pairs:
		s.Combine(out, f.operands[rank][f.at:], f.operands[rank+1][f.at:])
	case n > 1:
		lower := s.foldLeaves(f, spare[:size], spare[size:], leaf, n/2)
		s.Combine(out, lower, s.foldLeaves(f, spare[size:2*size], spare[2*size:], leaf+n/2, n/2))
	default:
		return f.operands[rank][f.at:]
	}
	return out
}
