package coll

import "github.com/methane/methane/ch4"

// scan combines in dst the src of the ranks up to this one, or below it if exclusive.
// dst may be src. Unlike a reduction's, its order of combining depends on the length.
func (k *Call) scan(t *team, dst, src []byte, exclusive bool) {
	short, across := len(src) < max(t.size, 32)*limits.chain, t.hosts != nil && t.hosts.inOrder
	suits := short && len(src) <= limits.lane && len(src)*t.size <= 32*limits.whole && t.handed(len(src))
	switch b := k.board(t, len(src), suits); {
	case b != nil:
		k.scanOnBoard(b, dst, src, exclusive)
	case short && across:
		k.scanAcross(t.hosts, dst, src, exclusive)
	case short && t.size > 2:
		k.scanDoubling(t, dst, src, exclusive)
	default:
		if t.rehearses(across) {
			k.scanAcross(t.hosts, nil, nil, exclusive)
		}
		unit := max(k.op.Size, 1)
		step := max(min(max(len(src)/max(t.size-1, 1), 4*limits.chain), 64*limits.chain)/unit, 1) * unit
		for at := 0; k.more(at, len(src)); at += step {
			k.scanChain(t, cut(dst, at, step), cut(src, at, step), exclusive)
		}
	}
}

// along returns the member so many ranks on, or ProcNull past either end.
func (t *team) along(distance int) int {
	if uint(t.me+distance) >= uint(t.size) {
		return ch4.ProcNull
	}
	return t.member(t.me + distance)
}

func (k *Call) scanChain(t *team, dst, src []byte, exclusive bool) {
	switch {
	case t.me == 0:
		if k.send(src, t.along(1)); !exclusive {
			copy(dst, src)
		}
		return
	case t.me == t.size-1 && exclusive:
		k.recv(dst, t.along(-1))
		return
	}
	defer k.release(k.mark())
	below := k.temp(len(src))
	k.recv(below, t.along(-1))
	k.combine(dst, below, src)
	if k.send(dst, t.along(1)); exclusive {
		copy(dst, below)
	}
}

// scanDoubling doubles, at each step, the run of ranks that a partial result covers.
func (k *Call) scanDoubling(t *team, dst, src []byte, exclusive bool) {
	partial, below := dst, k.temp(len(src))
	if exclusive {
		partial = k.temp(len(src))
	}
	copy(partial, src)
	for distance := 1; distance < t.size; distance *= 2 {
		if t.me < distance {
			k.send(partial, t.along(distance))
			continue
		}
		k.sendrecv(partial, t.along(distance), below, t.along(-distance))
		k.combine(partial, below, partial)
		if exclusive && distance == 1 {
			copy(dst, below)
		} else if exclusive {
			k.combine(dst, below, dst)
		}
	}
}
