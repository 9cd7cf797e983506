package coll

// reduceOnBoard needs room in a lane for an element from each rank.
func (k *Call) reduceOnBoard(b *board, dst, src []byte, root int) {
	switch {
	case len(src)*b.size <= limits.whole && len(src) <= limits.lane:
		k.reduceWhole(b, dst, src, root)
	case b.size > 2:
		k.reduceSliced(b, dst, src, root)
	case root == everybody:
		k.allreducePair(b, dst, src)
	default: // one rank copies while the other combines
		for at, step := 0, b.share(k.op.Size); k.more(at, len(src)); at += step {
			k.reduceWhole(b, cut(dst, at, step), cut(src, at, step), root)
		}
	}
}

func (k *Call) reduceWhole(b *board, dst, src []byte, root int) {
	if out := k.outbox(b, len(src)); b.me != root {
		copy(out, src)
	}
	switch {
	case !k.postAndCollect(b, root):
	case b.size == 2:
		k.combineWith(dst, src, b.inbox(1-b.me), b.me == 1)
	default:
		b.takeOperands(src, 0)
		k.foldOperands(b, dst)
	}
}

// takeOperands notes what the other ranks have posted at an offset, for foldOperands.
func (b *board) takeOperands(own []byte, offset int) {
	for rank := range b.operands {
		b.operands[rank] = b.inbox(rank)[offset:]
	}
	b.operands[b.me] = own
}

func (k *Call) foldOperands(b *board, dst []byte) {
	k.fold(dst, b.operands)
	b.operands[b.me] = nil // it is the program's memory
}

// reduceScatterOnBoard combines all ranks' pieces for this one in dst.
func (k *Call) reduceScatterOnBoard(b *board, dst []byte, src pieces, longest int) {
	for at, step := 0, b.share(k.op.Size); k.more(at, longest); at += step {
		size := min(longest-at, step)
		b.spread(k.outbox(b, b.size*size), src, at, size)
		if k.postAndCollect(b, everybody) {
			b.takeOperands(cut(src.at(b.me), at, size), b.me*size)
			k.foldOperands(b, cut(dst, at, size))
		}
	}
}

// reduceSliced has each rank combine one slice. In a round it posts a part of the others'
// slices, and in the gap for its own, its result for the round before.
func (k *Call) reduceSliced(b *board, dst, src []byte, root int) {
	in := slicesOf(src, b.size, k.op.Size)
	results, step := pieces{data: dst, each: in.each}, min(b.share(k.op.Size), in.each)
	for at := 0; k.more(at, in.each+step); at += step {
		out := k.outbox(b, b.size*step)
		if at > 0 {
			k.foldOperands(b, out[b.me*step:][:len(b.operands[b.me])])
		}
		if b.spread(out, in, at, step); at < in.each {
			k.postAndAwaitAll(b)
			b.takeOperands(cut(in.at(b.me), at, step), b.me*step)
		} else {
			k.postAndCollect(b, root)
		}
		if at == 0 || k.err != nil || root != everybody && root != b.me {
			continue
		}
		for distance := range b.size {
			rank := b.wrap(b.me + distance)
			copy(cut(results.at(rank), at-step, step), b.inbox(rank)[rank*step:])
		}
	}
}

// allreducePair has each of two ranks combine one half. It does so in the other's lane,
// which its owner then empties and refills. So each cache line is written where it has just
// been read, and makes half as many trips between the cores.
func (k *Call) allreducePair(b *board, dst, src []byte) {
	in, other := slicesOf(src, 2, k.op.Size), 1-b.me
	results, step := pieces{data: dst, each: in.each}, b.share(k.op.Size)
	stride := max(pairStride/k.op.Size, 1) * k.op.Size
	// What has been lent in the last two rounds, and where the results of that belong.
	var older, newer struct{ lane, home []byte }
	for at := 0; k.more(at, in.each); at += step {
		lane, lent := k.outbox(b, limits.lane), cut(in.at(other), at, step)
		for i := 0; i < max(len(older.home), len(lent)); i += stride {
			copy(cut(older.home, i, stride), lane[i:])
			copy(lane[i:], cut(lent, i, stride))
		}
		older, newer.lane, newer.home = newer, lane, cut(results.at(other), at, step)
		k.postAndAwaitAll(b)
		own, home := cut(in.at(b.me), at, step), cut(results.at(b.me), at, step)
		for i, borrowed := 0, b.inbox(other)[:len(own)]; i < len(own) && k.err == nil; i += stride {
			part := cut(borrowed, i, stride)
			k.combineWith(part, own[i:], part, other == 0)
			copy(home[i:], part)
		}
	}
	copy(older.home, older.lane)
	k.meet(b)
	copy(newer.home, newer.lane)
}

// pairStride keeps the bytes in the first-level cache between being read and being written.
const pairStride = 1 << 10
