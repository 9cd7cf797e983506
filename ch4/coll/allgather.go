package coll

import "github.com/methane/methane/ch4/datatype"

// allgather fills all, whose piece for this rank is mine or gets a copy of it.
func (k *Call) allgather(t *team, all pieces, mine []byte) {
	copy(all.at(t.me), mine)
	if len(all.data)/t.size >= limits.ring {
		k.allgatherRing(t, all)
	} else {
		k.allgatherBruck(t, all)
	}
}

func (k *Call) allgatherRing(t *team, all pieces) {
	for step := range t.size - 1 {
		k.sendrecv(all.at(t.wrap(t.me-step)), t.beside(1), all.at(t.wrap(t.me-step-1)), t.beside(-1))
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
