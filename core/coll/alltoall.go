package coll

import "github.com/methane/methane/datatype"

// alltoall exchanges blocks of one size. dst may be src.
func (k *Call) alltoall(t *team, dst, src []byte) {
	in, out := blocks{pieces: equalPieces(dst, t.size)}, blocks{pieces: equalPieces(src, t.size)}
	if b := k.board(t, len(src), t.staged(out.each) && t.size <= limits.lane); b != nil {
		k.alltoallOnBoard(b, in.pieces, out.pieces)
		copyBlock(in.buffer(t.me), out.buffer(t.me))
		return
	}
	if t.hosts.crates(out.each) {
		k.alltoallAcross(t, dst, src)
		return
	}
	if t.rehearses(t.hosts.crates(0)) {
		k.alltoallAcross(t, nil, nil)
	}
	if t.relays(out.each) {
		k.alltoallBruck(t, in.pieces, out.pieces)
		return
	}
	if t.rehearses(t.relays(0)) { // Bruck's first step goes all round the ring, which is enough
		k.sendrecv(nil, t.beside(1), nil, t.beside(-1))
	}
	k.exchange(t, &in, &out)
}

// alltoallv sends only the blocks that are too long for a board.
func (k *Call) alltoallv(t *team, dst, src *blocks) {
	if b := k.board(t, limits.lane, t.share(cacheLine) > 0); b != nil {
		k.alltoallvOnBoard(b, dst, src)
	}
	k.exchange(t, dst, src)
}

// exchange sends each block straight to its peer. In each round the ranks pair off, so
// those that work in place, and must finish a round before the next, fit in with the rest.
func (k *Call) exchange(peers *team, dst, src *blocks) {
	me, rounds := peers.me, peers.size
	if me == nobody {
		me, rounds = k.c.group.me, max(k.c.group.size, peers.size)
	}
	mark := k.mark()
	for round := range rounds {
		peer := (round + rounds - me) % rounds
		if peer < peers.size && peer != peers.me {
			if out := src.buffer(peer); out.Size >= max(src.settled, 1) && out.Base == dst.buffer(peer).Base {
				saved := datatype.Bytes(k.temp(out.Size))
				saved.Signature = out.Signature
				out.Pack(saved.Bytes(), 0)
				k.irecvBlock(dst, peer, peers.member(peer))
				k.isend(saved, peers.member(peer))
				k.finish()
				k.release(mark)
			} else {
				k.irecvBlock(dst, peer, peers.member(peer))
				k.isendBlock(src, peer, peers.member(peer))
			}
		}
		if (round+1)%limits.window == 0 {
			k.finish()
		}
	}
	if k.finish(); peers.me != nobody {
		copyBlock(dst.buffer(me), src.buffer(me))
	}
}

// alltoallBruck moves each block by the powers of two that add up to its distance.
func (k *Call) alltoallBruck(t *team, dst, src pieces) {
	held := equalPieces(k.temp(len(src.data)), t.size) // by the distance that each has to go
	rotate(held.data, src.data, src.offset(t.me))
	out, in := k.temp(t.size/2*src.each), k.temp(t.size/2*src.each)
	for step := 1; step < t.size; step *= 2 {
		size := 0
		for first := step; first < t.size; first += 2 * step {
			size += copy(out[size:], held.run(first, min(first+step, t.size)))
		}
		k.sendrecv(out[:size], t.beside(step), in[:size], t.beside(-step))
		size = 0
		for first := step; first < t.size; first += 2 * step {
			size += copy(held.run(first, min(first+step, t.size)), in[size:])
		}
	}
	for distance := range t.size {
		copy(dst.at(t.wrap(t.me-distance)), held.at(distance))
	}
}
