package coll

// The algorithms on a board. Each takes at least one round, even for no data, so that
// fingerprints are always compared.

// more reports whether a loop over size bytes has another round, which starts at at.
func (k *Call) more(at, size int) bool { return at == 0 || at < size && k.err == nil }

func (k *Call) bcastOnBoard(b *board, data []byte, root int) {
	for at, step := 0, limits.lane/4; k.more(at, len(data)); at += step {
		part := cut(data, at, step)
		if out := k.outbox(b, len(part)); b.me == root {
			copy(out, part)
		}
		if k.post(b); b.me != root {
			if k.await(b, root); k.err == nil {
				copy(part, b.inbox(root))
			}
		}
	}
}

// gatherOnBoard fills all at root, which may be everybody, except for its own block.
func (k *Call) gatherOnBoard(b *board, all *blocks, mine []byte, longest, root int) {
	for at := 0; k.more(at, longest); at += limits.lane {
		size := min(longest-at, limits.lane)
		if out := k.outbox(b, size); b.me != root {
			copy(out, cut(mine, at, size))
		}
		if !k.postAndCollect(b, root) {
			continue
		}
		for distance := 1; distance < b.size; distance++ {
			rank := b.wrap(b.me + distance)
			if block := all.buffer(rank); at < block.Size {
				block.Unpack(at, b.inbox(rank)[:size])
			}
		}
	}
}

// share returns how much of a lane each rank's block gets, in whole units.
func (t *team) share(unit int) int { return limits.lane / t.size / unit * unit }

// spread posts size bytes from at of each other rank's piece.
func (b *board) spread(out []byte, src pieces, at, size int) {
	for rank := range b.size {
		if rank != b.me {
			copy(out[rank*size:], cut(src.at(rank), at, size))
		}
	}
}

func (k *Call) scatterOnBoard(b *board, dst []byte, src pieces, root int) {
	for at, step := 0, b.share(1); k.more(at, len(dst)); at += step {
		part := cut(dst, at, step)
		if out := k.outbox(b, b.size*len(part)); b.me == root {
			b.spread(out, src, at, len(part))
		}
		if k.post(b); b.me != root {
			if k.await(b, root); k.err == nil {
				copy(part, b.inbox(root)[b.me*len(part):])
			}
		}
	}
}

// alltoallOnBoard leaves out the rank's own block.
func (k *Call) alltoallOnBoard(b *board, dst, src pieces) {
	for at, step := 0, b.share(1); k.more(at, src.each); at += step {
		size := min(src.each-at, step)
		b.spread(k.outbox(b, b.size*size), src, at, size)
		if !k.postAndCollect(b, everybody) {
			return
		}
		for distance := 1; distance < b.size; distance++ {
			rank := b.wrap(b.me + distance)
			copy(dst.at(rank)[at:at+size], b.inbox(rank)[b.me*size:])
		}
	}
}

// foldPosted combines own with what the other ranks have posted at an offset.
func (k *Call) foldPosted(b *board, dst, own []byte, offset int) {
	for rank := range b.operands {
		b.operands[rank] = b.inbox(rank)[offset:]
	}
	b.operands[b.me] = own
	k.fold(dst, b.operands)
	b.operands[b.me] = nil
}

func (k *Call) reduceOnBoard(b *board, dst, src []byte, root int) {
	step := limits.lane
	if len(src) > step {
		step -= step % k.op.Size
	}
	for at := 0; k.more(at, len(src)); at += step {
		if own := cut(src, at, step); len(own)*b.size <= limits.whole || root != everybody && b.size == 2 {
			k.reduceWhole(b, cut(dst, at, step), own, root)
		} else {
			k.reduceSliced(b, cut(dst, at, step), own, root)
		}
	}
}

func (k *Call) reduceWhole(b *board, dst, src []byte, root int) {
	if out := k.outbox(b, len(src)); b.me != root {
		copy(out, src)
	}
	if k.postAndCollect(b, root) {
		k.foldPosted(b, dst, src, 0)
	}
}

// reduceSliced has each rank combine one slice, and post that in a second round.
func (k *Call) reduceSliced(b *board, dst, src []byte, root int) {
	own := slicesOf(src, b.size, k.op.Size)
	lo, hi := own.offset(b.me), own.offset(b.me+1)
	out := k.outbox(b, len(src))
	copy(out, src[:lo])
	copy(out[hi:], src[hi:])
	if !k.postAndCollect(b, everybody) {
		return
	}
	for rank := range b.operands {
		b.operands[rank] = b.inbox(rank)[lo:]
	}
	b.operands[b.me] = src[lo:hi]
	result := k.outbox(b, own.each)[:hi-lo]
	k.fold(result, b.operands)
	if b.operands[b.me] = nil; k.postAndCollect(b, root) {
		all := pieces{data: dst, each: own.each}
		for distance := range b.size {
			rank := b.wrap(b.me + distance)
			copy(all.at(rank), b.inbox(rank))
		}
	}
}

// reduceScatterOnBoard combines all ranks' pieces for this one in dst.
func (k *Call) reduceScatterOnBoard(b *board, dst []byte, src pieces, longest int) {
	for at, step := 0, b.share(k.op.Size); k.more(at, longest); at += step {
		size := min(longest-at, step)
		b.spread(k.outbox(b, b.size*size), src, at, size)
		if k.postAndCollect(b, everybody) {
			k.foldPosted(b, cut(dst, at, size), cut(src.at(b.me), at, size), b.me*size)
		}
	}
}
