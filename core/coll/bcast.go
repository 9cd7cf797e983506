package coll

import "math/bits"

func (k *Call) bcast(t *team, data []byte, root int) {
	// On a board one copy serves all the readers.
	switch b := k.board(t, len(data), t.size > 2 || t.handed(len(data)) || t.board != nil && t.board.crowded); {
	case b != nil:
		k.bcastOnBoard(b, data, root)
	case t.hosts != nil:
		k.bcastAcross(t.hosts, data, root)
	case t.size > 2 && len(data)/t.size >= limits.scattered:
		k.bcastScattered(t, data, root)
	default:
		k.bcastBinomial(t, data, root)
	}
}

// binomial places this rank in the binomial tree under root. Counted from the root, it is
// at position, and has the next reach-1 ranks below it, as far as they exist. Its parent
// is reach before it, and its children are reach/2, reach/4 and so on after it.
func (t *team) binomial(root int) (position, reach int) {
	if position = t.wrap(t.me - root); position == 0 {
		return 0, 1 << bits.Len(uint(t.size-1))
	}
	return position, position & -position
}

func (k *Call) bcastBinomial(t *team, data []byte, root int) {
	position, reach := t.binomial(root)
	if position != 0 {
		k.recv(data, t.beside(-reach))
	}
	k.bcastOnward(t, data, position, reach)
}

func (k *Call) bcastOnward(t *team, data []byte, position, reach int) {
	for step := reach / 2; step > 0; step /= 2 {
		if position+step < t.size {
			k.send(data, t.beside(step))
		}
	}
}

// bcastScattered sends each byte twice from any one rank, rather than log(ranks) times.
func (k *Call) bcastScattered(t *team, data []byte, root int) {
	all := slicesOf(data, t.size, cacheLine)
	position, reach := t.binomial(root)
	k.scatterDown(t, all, 0, position, reach)
	for step := range t.size - 1 {
		// The root has everything, and its memory may be read-only.
		out, in := all.at(t.wrap(position-step)), all.at(t.wrap(position-step-1))
		switch position {
		case 0:
			k.send(out, t.beside(1))
		case t.size - 1:
			k.recv(in, t.beside(-1))
		default:
			k.sendrecv(out, t.beside(1), in, t.beside(-1))
		}
	}
}

// scatterDown passes pieces down a binomial tree. The first in held is for position first.
func (k *Call) scatterDown(t *team, held pieces, first, position, reach int) {
	if position != 0 {
		k.recv(held.run(position-first, min(position+reach, t.size)-first), t.beside(-reach))
	}
	for step := reach / 2; step > 0; step /= 2 {
		if child := position + step; child < t.size {
			k.send(held.run(child-first, min(child+step, t.size)-first), t.beside(step))
		}
	}
}
