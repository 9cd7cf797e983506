package coll

import "github.com/methane/methane/datatype"

// allgather fills all, whose block for this rank is mine or gets a copy of it.
func (k *Call) allgather(t *team, all *blocks, mine []byte) {
	longest, total := all.measure(t.size)
	switch b := k.board(t, longest, t.size > 2 || t.staged(longest)); {
	case b != nil:
		k.gatherOnBoard(b, all, mine, longest, everybody)
	case t.hosts != nil:
		k.allgatherAcross(t, all, mine, total)
	case t.size <= 2 || total/t.size >= limits.ring:
		k.allgatherRing(t, all, mine)
	default:
		packed := k.contiguous(all, t.size)
		copy(packed.at(t.me), mine)
		k.allgatherBruck(t, packed)
		k.distribute(all, packed)
	}
	copyBlock(all.buffer(t.me), datatype.Bytes(mine))
}

// allgatherRing starts as allgatherBruck does, so ranks that disagree on the length find out.
func (k *Call) allgatherRing(t *team, all *blocks, mine []byte) {
	out := datatype.Bytes(mine)
	for step := 1; step < t.size; step++ {
		in := all.buffer(t.wrap(t.me + step))
		k.trade(out, t.beside(-1), in, t.beside(1))
		out = in
	}
}

// allgatherBruck doubles the run of pieces that a rank has at each step. The pieces stay
// in their places, so a run that wraps round the end goes as two messages.
func (k *Call) allgatherBruck(t *team, all pieces) {
	for have := 1; have < t.size; have *= 2 {
		n, next := min(have, t.size-have), t.wrap(t.me+have)
		to, from := t.beside(-have), t.beside(have)
		outWraps, inWraps := t.me+n-t.size, next+n-t.size
		out, in := all.run(t.me, min(t.me+n, t.size)), all.run(next, min(next+n, t.size))
		if outWraps <= 0 && inWraps <= 0 {
			k.sendrecv(out, to, in, from)
			continue
		}
		if k.irecv(datatype.Bytes(in), from); inWraps > 0 {
			k.irecv(datatype.Bytes(all.run(0, inWraps)), from)
		}
		if k.isend(datatype.Bytes(out), to); outWraps > 0 {
			k.isend(datatype.Bytes(all.run(0, outWraps)), to)
		}
		k.finish()
	}
}
