package coll

import (
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

// reduce combines all ranks' src in dst, which counts only at the root and may be src.
func (k *Call) reduce(t *team, dst, src []byte, root int) {
	posted := len(src)
	if posted*t.size > limits.whole {
		posted = limits.lane // slices are rounded up, so no note will do
	}
	oneWay := t.size == 2 && root != everybody
	if b := k.board(t, posted, t.size*k.op.Size <= limits.lane && (!oneWay || t.handed(len(src)/2))); b != nil {
		k.reduceOnBoard(b, dst, src, root)
		return
	}
	if t.size == 1 {
		copy(dst, src)
		return
	}
	unit := max(k.op.Size, 1)
	halving := len(src) >= max(limits.halving, t.size*unit)
	if t.size < 4 { // it saves no traffic, only half the arithmetic
		halving = halving && len(src)/16 >= limits.halving
	}
	mark, step := k.mark(), max(limits.segment/unit, t.size)*unit
	for at := 0; k.more(at, len(src)); at += step {
		if t.hosts != nil && (t.hosts.inOrder || k.op.Commutes) {
			k.reduceAcross(t, cut(dst, at, step), cut(src, at, step), root)
		} else {
			k.reduceByMessages(t, cut(dst, at, step), cut(src, at, step), root, halving)
		}
		k.release(mark)
	}
}

// reduceScatter combines all ranks' pieces for this one in dst, which may be that piece or
// the start of src.
func (k *Call) reduceScatter(t *team, dst []byte, src pieces) {
	longest, total := (&blocks{pieces: src}).measure(t.size)
	own, unit := src.at(t.me), max(k.op.Size, 1)
	result := dst
	if base(dst) == base(src.data) && base(dst) != base(own) {
		result = k.temp(len(dst)) // it would overwrite what others have yet to get
	}
	switch b := k.board(t, t.size*longest, unit*t.size <= limits.lane && longest > 0); {
	case b != nil:
		k.reduceScatterOnBoard(b, result, src, longest)
	case t.size == 1 || total < limits.halving || t.relays(total/t.size):
		all := pieces{data: k.temp(total), offsets: src.offsets, each: src.each}
		k.reduce(t, all.data, src.data, everybody)
		result = all.at(t.me)
	default:
		if t.rehearses(t.size > 2) {
			k.reduce(t, nil, nil, everybody)
		}
		for at, step := 0, max(limits.segment/t.size/unit, 1)*unit; k.more(at, longest); at += step {
			k.exchangeAndFold(t, cut(result, at, step), src, at, step)
		}
	}
	if k.err == nil {
		copy(dst, result)
	}
}

// exchangeAndFold gets the operands of dst straight from their ranks, which are at most size
// bytes from at of each piece.
func (k *Call) exchangeAndFold(t *team, dst []byte, src pieces, at, size int) {
	defer k.release(k.mark())
	room := k.arena()
	room.operands = slices.Grow(room.operands[:0], t.size)[:t.size]
	defer clear(room.operands)
	room.operands[t.me] = cut(src.at(t.me), at, size)
	for distance := 1; distance < t.size; distance++ {
		in := k.temp(len(dst))
		room.operands[t.wrap(t.me-distance)] = in
		k.irecv(datatype.Bytes(in), t.beside(-distance))
		if k.isend(datatype.Bytes(cut(src.at(t.wrap(t.me+distance)), at, size)), t.beside(distance)); distance%limits.window == 0 {
			k.finish()
		}
	}
	k.finish()
	k.fold(dst, room.operands, nil)
}

// A reduction is one rank's part in combining the leaves of a tree.
type reduction struct {
	tree
	team       *team
	leaf, root int
	own        []byte // the partial result: the input at first, then acc
	acc        []byte
}

func (r *reduction) partner(distance int) int {
	return r.team.member(r.speaker(r.leaf^distance, max(r.root, 0)))
}

// reduceByMessages first has each pair of ranks become one leaf, for which one of them speaks.
// That leaves a power of two for the exchanges.
func (k *Call) reduceByMessages(t *team, dst, src []byte, root int, halving bool) {
	tree := treeOf(t.size)
	r := reduction{tree: tree, team: t, leaf: tree.leaf(t.me), root: root, own: src, acc: dst}
	paired, mate := r.leaf < tree.pairs, t.me^1
	if tree.speaker(r.leaf, max(root, 0)) != t.me {
		if k.send(src, t.member(mate)); root == everybody {
			k.recv(dst, t.member(mate))
		}
		return
	}
	if root != everybody && root != t.me {
		r.acc = k.temp(len(src))
	}
	if paired {
		k.absorb(&r, 0, len(src), t.member(mate), mate < t.me, nil, ch4.ProcNull)
	}
	switch {
	case halving:
		k.halveAndDouble(&r, 0, len(src), 1)
	case root == everybody:
		for distance := 1; distance < r.leaves; distance *= 2 {
			partner := r.partner(distance)
			k.absorb(&r, 0, len(src), partner, r.leaf&distance != 0, r.own, partner)
		}
	default:
		k.climb(&r)
	}
	if paired && root == everybody {
		k.send(dst, t.member(mate))
	}
}

// absorb combines a member's partial result for the bytes from lo to hi with this rank's,
// and meanwhile sends out.
func (k *Call) absorb(r *reduction, lo, hi, from int, fromLower bool, out []byte, to int) {
	in := r.acc[lo:hi]
	if base(r.own) == base(r.acc) {
		defer k.release(k.mark())
		in = k.temp(hi - lo)
	}
	k.sendrecv(out, to, in, from)
	k.combineWith(r.acc[lo:hi], r.own[lo:hi], in, fromLower)
	r.own = r.acc
}

// climb moves whole partial results up the tree, always towards the root's leaf.
func (k *Call) climb(r *reduction) {
	away := r.leaf ^ r.tree.leaf(r.root)
	for distance := 1; distance < r.leaves; distance *= 2 {
		if away&distance != 0 {
			k.send(r.own, r.partner(distance))
			return
		}
		k.absorb(r, 0, len(r.own), r.partner(distance), r.leaf&distance != 0, nil, ch4.ProcNull)
	}
}

// halveAndDouble is Rabenseifner's algorithm for the bytes from lo to hi: two partners each
// take half to finish, and then put the halves together.
func (k *Call) halveAndDouble(r *reduction, lo, hi, distance int) {
	if distance == r.leaves {
		return
	}
	middle := lo + (hi-lo)/k.op.Size/2*k.op.Size
	myLo, myHi, theirLo, theirHi := lo, middle, middle, hi
	partner, upper := r.partner(distance), r.leaf&distance != 0
	if upper {
		myLo, myHi, theirLo, theirHi = middle, hi, lo, middle
	}
	k.absorb(r, myLo, myHi, partner, upper, r.own[theirLo:theirHi], partner)
	k.halveAndDouble(r, myLo, myHi, 2*distance)
	switch away := r.leaf ^ r.tree.leaf(max(r.root, 0)); {
	case r.root == everybody:
		k.sendrecv(r.acc[myLo:myHi], partner, r.acc[theirLo:theirHi], partner)
	case away < distance:
		k.recv(r.acc[theirLo:theirHi], partner)
	case away < 2*distance:
		k.send(r.acc[myLo:myHi], partner)
	}
}
