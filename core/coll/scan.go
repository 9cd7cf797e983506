package coll

import "github.com/methane/methane/ch4"

// scan combines in dst the src of the ranks up to this one, or below it if exclusive.
// dst may be src. Unlike a reduction's, its order of combining depends on the length.
func (k *Call) scan(t *team, dst, src []byte, exclusive bool) {
	little := len(src) < 32*limits.chain && len(src)*t.size <= 128*limits.chain // for one rank to combine
	short, suits := little || len(src) < t.size*limits.chain, little && len(src) <= limits.lane && t.handed(len(src))
	across := t.hosts != nil && t.hosts.inOrder
	posts := 0
	if suits {
		posts = len(src)
	}
	b := k.board(t, posts, true)
	if b != nil && !suits { // comparing with the rank before is enough, and lets scans overlap
		k.outbox(b, 0)
		if k.post(b); t.me > 0 {
			k.await(b, t.me-1)
		}
	}
	switch {
	case b != nil && suits:
		k.scanOnBoard(b, dst, src, exclusive)
	case short && across:
		k.scanAcross(t.hosts, dst, src, exclusive)
	case short && t.size > 2:
		k.scanDoubling(t, dst, src, exclusive)
	default:
		if t.rehearses(across) {
			k.scanAcross(t.hosts, nil, nil, exclusive)
		}
		unit, step := max(k.op.Size, 1), 64*limits.chain
		if b == nil || !b.crowded { // or each part would cost a turn on the core
			step = min(max(len(src)/max(t.size-1, 1), 4*limits.chain), step)
		}
		step = max(step/unit, 1) * unit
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
