package coll

import (
	"math/bits"
	"unsafe"
)

// A tree is the order in which a team's operands are combined. Every algorithm but the
// scans follows it, so the choice among them never changes the bits of a result, and operations
// need not commute. It is a perfect binary tree whose first leaves are pairs of ranks.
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

// combine sets dst to lower ∘ upper. dst may be either of them.
func (k *Call) combine(dst, lower, upper []byte) {
	if k.err == nil && len(dst) > 0 {
		k.op.Combine(base(dst), base(lower[:len(dst)]), base(upper[:len(dst)]), k.count(len(dst)))
	}
}

// combineWith sets dst to own ∘ other, or to other ∘ own if other is from the lower ranks.
func (k *Call) combineWith(dst, own, other []byte, otherIsLower bool) {
	if otherIsLower {
		own, other = other, own
	}
	k.combine(dst, own, other)
}

// count returns the elements in so many bytes, mostly without a division.
func (k *Call) count(size int) int {
	if unit := uint(k.op.Size); unit&(unit-1) == 0 {
		return size >> (bits.TrailingZeros(unit) & 63)
	}
	return size / k.op.Size
}

func base(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

// fold combines the operands of two or more ranks in dst, which may be one of them. It keeps
// partial results in spare, if that is long enough.
func (k *Call) fold(dst []byte, operands [][]byte, spare []byte) {
	switch {
	case len(operands) == 2 || len(dst) == 0:
		k.combine(dst, operands[0], operands[1])
	case k.op.Defer != nil:
		k.op.Defer(func() { k.foldMany(dst, operands, spare) })
	default:
		k.foldMany(dst, operands, spare)
	}
}

func (k *Call) foldMany(dst []byte, operands [][]byte, spare []byte) {
	// A little at a time keeps them in the first-level cache.
	const stride = 4 << 10
	f, step := folding{tree: treeOf(len(operands)), operands: operands}, len(dst)
	if step > stride {
		step = max(k.count(stride), 1) * k.op.Size
	}
	if needed := f.spare(step); len(spare) < needed {
		defer k.release(k.mark())
		spare = k.temp(needed)
	}
	for ; f.at < len(dst); f.at += step {
		k.foldLeaves(&f, cut(dst, f.at, step), spare, 0, f.leaves)
	}
}

// spare returns the room for the partial results of operands of one size.
func (t tree) spare(size int) int { return 2 * size * bits.Len(uint(t.leaves)) }

type folding struct {
	tree
	operands [][]byte
	at       int
}

// foldLeaves returns the result of n leaves, which is in out unless it is a bare operand.
func (k *Call) foldLeaves(f *folding, out, spare []byte, leaf, n int) []byte {
	switch size, rank := len(out), f.first(leaf); {
	case n == 2 && leaf >= f.pairs:
		k.combine(out, f.operands[rank][f.at:], f.operands[rank+1][f.at:])
	case n > 1:
		lower := k.foldLeaves(f, spare[:size], spare[size:], leaf, n/2)
		k.combine(out, lower, k.foldLeaves(f, spare[size:2*size], spare[2*size:], leaf+n/2, n/2))
	case leaf < f.pairs:
		k.combine(out, f.operands[rank][f.at:], f.operands[rank+1][f.at:])
	default:
		return f.operands[rank][f.at:]
	}
	return out
}
