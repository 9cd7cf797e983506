package coll

import "github.com/methane/methane/datatype"

// gather puts blocks of one size in dst at root.
func (k *Call) gather(t *team, dst, mine []byte, root int) {
	all := blocks{pieces: pieces{data: dst, each: len(mine)}}
	switch b := k.board(t, len(mine), t.handed(len(mine))); {
	case b != nil:
		k.gatherOnBoard(b, &all, mine, len(mine), root)
	case t.bundles(len(mine)):
		k.gatherRelayed(t, dst, mine, len(mine), root)
	default:
		if t.rehearses(t.bundles(0)) {
			k.gatherRelayed(t, nil, nil, 0, root)
		}
		if t.me == root {
			k.fromEach(t, &all)
		} else {
			k.send(mine, t.member(root))
		}
	}
	if t.me == root {
		copyBlock(all.buffer(root), datatype.Bytes(mine))
	}
}

// gatherRelayed passes blocks of the given size up a tree.
func (k *Call) gatherRelayed(t *team, dst, mine []byte, each, root int) {
	if t.hosts != nil {
		k.gatherAcross(t, dst, mine, root)
		return
	}
	position, reach := t.binomial(root)
	held, n := k.subtree(t, position, reach, each)
	copy(held.data, mine)
	for step := 1; step < n; step *= 2 {
		k.recv(held.run(step, min(2*step, n)), t.beside(step))
	}
	if position != 0 {
		k.send(held.data, t.beside(-reach))
	} else if k.err == nil {
		rotate(dst, held.data, held.offset(t.size-root))
	}
}

// subtree returns room for the blocks of the n ranks from this one down in a binomial tree.
func (k *Call) subtree(t *team, position, reach, each int) (held pieces, n int) {
	n = min(reach, t.size-position)
	held.offsets = k.offsets(n, func(i int) int { return each * t.standsFor(t.wrap(t.me+i)) })
	held.data = k.temp(held.offsets[n])
	return held, n
}

// fromEach receives a block from each other rank.
func (k *Call) fromEach(t *team, dst *blocks) {
	for rank := range t.size {
		if rank != t.me {
			k.irecvBlock(dst, rank, t.member(rank))
		}
	}
	k.finish()
}

// toEach sends a block to each other rank.
func (k *Call) toEach(t *team, src *blocks) {
	for rank := range t.size {
		if rank != t.me {
			k.isendBlock(src, rank, t.member(rank))
		}
	}
	k.finish()
}

// scatter deals out root's src in blocks of one size.
func (k *Call) scatter(t *team, mine, src []byte, root int) {
	all := blocks{pieces: pieces{data: src, each: len(mine)}}
	switch b := k.board(t, t.size*len(mine), t.handed(len(mine)) && t.size <= limits.lane); {
	case b != nil:
		k.scatterOnBoard(b, mine, &all.pieces, root)
	case t.bundles(len(mine)):
		k.scatterRelayed(t, mine, src, len(mine), root)
	default:
		if t.rehearses(t.bundles(0)) {
			k.scatterRelayed(t, nil, nil, 0, root)
		}
		if t.me == root {
			k.toEach(t, &all)
		} else {
			k.recv(mine, t.member(root))
		}
	}
	if t.me == root {
		copyBlock(datatype.Bytes(mine), all.buffer(root))
	}
}

// scatterRelayed passes blocks of the given size down a tree, and leaves out the root's own.
func (k *Call) scatterRelayed(t *team, mine, src []byte, each, root int) {
	if t.hosts != nil {
		k.scatterAcross(t, mine, src, root)
		return
	}
	position, reach := t.binomial(root)
	held, _ := k.subtree(t, position, reach, each)
	if position == 0 {
		rotate(held.data, src, len(src)-held.offset(t.size-root))
	}
	if k.scatterDown(t, held, position, position, reach); position != 0 && k.err == nil {
		copy(mine, held.data)
	}
}

// copyBlock leaves a block that is in place alone, as its memory may be read-only.
func copyBlock(dst, src datatype.Buffer) {
	// From 2 MiB on, copy bypasses the caches, which is slower while they can hold the data.
	const from, to, stride = 256 << 10, 8 << 20, 64 << 10
	switch {
	case dst.Base == src.Base && dst.Layout == src.Layout:
	case dst.Layout == nil && src.Layout == nil && from <= src.Size && src.Size < to:
		for at, in, out := 0, dst.Bytes(), src.Bytes(); at < len(out); at += stride {
			copy(cut(in, at, stride), out[at:])
		}
	default:
		datatype.Copy(dst, src)
	}
}

// gatherv and scatterv take the root's place among the peers, which is Root if it is this
// rank and they are the other group.
func (k *Call) gatherv(peers *team, dst *blocks, mine datatype.Buffer, root int) {
	switch root {
	case Root:
		k.fromEach(peers, dst)
	case peers.me:
		k.fromEach(peers, dst)
		copyBlock(dst.buffer(root), mine)
	default:
		if mine.Size >= dst.settled {
			k.isend(mine, peers.member(root))
			k.finish()
		}
	}
}

func (k *Call) scatterv(peers *team, mine datatype.Buffer, src *blocks, root int) {
	switch root {
	case Root:
		k.toEach(peers, src)
	case peers.me:
		k.toEach(peers, src)
		copyBlock(mine, src.buffer(root))
	default:
		if mine.Size >= src.settled {
			k.irecv(mine, peers.member(root))
			k.finish()
		}
	}
}
