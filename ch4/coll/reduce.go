package coll

import "github.com/methane/methane/ch4"

// everybody is the root of an allreduce.
const everybody = -1

// reduce combines all ranks' src in dst, which counts only at the root and may be src.
func (k *Call) reduce(t *team, dst, src []byte, root int) {
	switch {
	case t.size == 1:
		copy(dst, src)
	case len(src) < max(limits.halving, t.size*k.op.Size):
		k.reduceByMessages(t, dst, src, root, false)
	default:
		mark, step := k.mark(), max(limits.segment/k.op.Size, t.size)*k.op.Size
		for at := 0; at < len(src) && k.err == nil; at += step {
			k.reduceByMessages(t, cut(dst, at, step), cut(src, at, step), root, true)
			k.release(mark)
		}
	}
}

// cut returns the part of data that lies within size bytes from at.
func cut(data []byte, at, size int) []byte { return data[min(at, len(data)):min(at+size, len(data))] }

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
