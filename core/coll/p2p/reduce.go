package p2p

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// The reductions, all of which combine in the order of [algo.Tree]. The root may be [algo.All].
// dst counts only there, and may be src.

// A reduction is one rank's part in combining the leaves of a tree.
type reduction struct {
	*Group
	algo.Tree
	leaf, root int
	away       int    // the bits in which leaf differs from the root's
	own        []byte // the partial result: the input at first, then acc
	acc        []byte
}

// leader returns the rank that acts for a leaf: the root if that is in it.
func (r *reduction) leader(leaf int) int {
	if r.root != algo.All && r.Leaf(r.root) == leaf {
		return r.root
	}
	return r.First(leaf)
}

func (r *reduction) partner(distance int) int {
	return r.Member(r.leader(r.leaf ^ distance))
}

// Reduce moves whole partial results: by recursive doubling if all ranks want the result, and
// otherwise up a binary tree. With halving it is Rabenseifner's algorithm instead: a
// reduce-scatter by recursive halving, and then a gather or an allgather by recursive doubling.
//
// First each pair of ranks becomes one leaf, for which one of them acts. That leaves a power of
// two for the exchanges.
func (g *Group) Reduce(dst, src []byte, root int, halving bool) {
	tree := algo.TreeOf(g.Size)
	r := reduction{Group: g, Tree: tree, leaf: tree.Leaf(g.Me), root: root, own: src, acc: dst}
	r.away = r.leaf ^ tree.Leaf(root)
	paired, mate := r.leaf < tree.Pairs, g.Me^1
	if r.leader(r.leaf) != g.Me {
		g.Send(src, g.Member(mate))
		if root == algo.All {
			g.Recv(dst, g.Member(mate))
		}
		return
	}
	if root != algo.All && root != g.Me {
		r.acc = g.Temp(len(src))
	}
	if paired {
		r.absorb(0, len(src), g.Member(mate), mate < g.Me, nil, ch4.ProcNull)
	}
	switch {
	case g.Size == 1:
		copy(dst, src)
	case halving:
		r.halveAndDouble(0, len(src), 1)
	default:
		r.climb()
	}
	if paired && root == algo.All {
		g.Send(dst, g.Member(mate))
	}
}

// absorb combines a member's partial result for the bytes from lo to hi with this rank's,
// and meanwhile sends out.
func (r *reduction) absorb(lo, hi, from int, fromLower bool, out []byte, to int) {
	in := r.acc[lo:hi]
	if mem.Base(r.own) == mem.Base(r.acc) {
		defer r.Release(r.Mark())
		in = r.Temp(hi - lo)
	}
	r.Exchange(out, to, in, from)
	r.CombineWith(r.acc[lo:hi], r.own[lo:hi], in, fromLower)
	r.own = r.acc
}

// climb moves partial results up the tree: towards the root's leaf, or both ways for all ranks.
func (r *reduction) climb() {
	for distance := 1; distance < r.Leaves; distance *= 2 {
		partner, upper := r.partner(distance), r.leaf&distance != 0
		switch {
		case r.root == algo.All:
			r.absorb(0, len(r.own), partner, upper, r.own, partner)
		case r.away&distance == 0:
			r.absorb(0, len(r.own), partner, upper, nil, ch4.ProcNull)
		default:
			r.Send(r.own, partner)
			return
		}
	}
}

// halveAndDouble reduces the bytes from lo to hi: two partners each take half to finish, and
// then put the halves together.
func (r *reduction) halveAndDouble(lo, hi, distance int) {
	if distance == r.Leaves {
		return
	}
	middle := lo + (hi-lo)/r.Op.Size/2*r.Op.Size
	myLo, myHi, theirLo, theirHi := lo, middle, middle, hi
	partner, upper := r.partner(distance), r.leaf&distance != 0
	if upper {
		myLo, myHi, theirLo, theirHi = middle, hi, lo, middle
	}
	r.absorb(myLo, myHi, partner, upper, r.own[theirLo:theirHi], partner)
	r.halveAndDouble(myLo, myHi, 2*distance)
	switch {
	case r.root == algo.All:
		r.Exchange(r.acc[myLo:myHi], partner, r.acc[theirLo:theirHi], partner)
	case r.away < distance:
		r.Recv(r.acc[theirLo:theirHi], partner)
	case r.away < 2*distance:
		r.Send(r.acc[myLo:myHi], partner)
	}
}

// ReduceScatterPairwise gets the operands of dst straight from their ranks, a segment at a time.
func (g *Group) ReduceScatterPairwise(dst []byte, src *algo.Blocks, longest int) {
	if g.operands == nil {
		g.operands = make([][]byte, g.Size)
	}
	mark, operands := g.Mark(), g.operands
	defer clear(operands)
	for at, step := 0, g.Whole(tune.CollSegment/g.Size); g.More(at, longest); at += step {
		part := algo.Cut(dst, at, step)
		operands[g.Me] = algo.Cut(src.At(g.Me), at, step)
		for distance := 1; distance < g.Size; distance++ {
			from, to := g.Wrap(g.Me-distance), g.Wrap(g.Me+distance)
			operands[from] = g.Temp(len(part))
			g.Irecv(datatype.Bytes(operands[from]), g.Member(from))
			g.Isend(datatype.Bytes(algo.Cut(src.At(to), at, step)), g.Member(to))
			if distance%tune.CollWindow == 0 {
				g.Wait()
			}
		}
		g.Wait()
		g.Fold(part, operands, nil)
		g.Release(mark)
	}
}
