package coll

import (
	"github.com/methane/methane/internal/mem"
)

// reduceOnBoard needs room in a lane for an element from each rank.
func (k *Call) reduceOnBoard(b *board, dst, src []byte, root int) {
	switch {
	case len(src)*b.size <= limits.whole && len(src) <= limits.lane:
		k.reduceWhole(b, dst, src, root)
	case root != everybody && (b.size == 2 || len(src) < limits.halving):
		// The others copy while the root combines, and need not wait for each other.
		for at, step := 0, limits.lane/2/k.op.Size*k.op.Size; k.more(at, len(src)); at += step {
			k.reduceWhole(b, cut(dst, at, step), cut(src, at, step), root)
		}
	case b.size == 2:
		k.allreducePair(b, dst, src)
	default:
		k.reduceSliced(b, dst, src, root)
	}
}

// reduceWhole takes one round: the ranks post all of src, and each that wants the result combines it.
func (k *Call) reduceWhole(b *board, dst, src []byte, root int) {
	if out := k.outbox(b, len(src)); b.me != root {
		copy(out, src)
	}
	switch {
	case !k.postAndCollect(b, root):
	case b.size == 2:
		k.combineWith(dst, src, b.inbox(1-b.me), b.me == 1)
	default:
		for rank := range b.operands {
			b.operands[rank] = b.inbox(rank)
		}
		b.operands[b.me] = src
		k.foldOperands(b, dst)
	}
}

// takeOperands notes this round's slots for this rank, for foldOperands.
func (b *board) takeOperands(own []byte, size int) {
	for rank := range b.operands {
		b.operands[rank] = b.slot(rank, b.me, size)
	}
	b.operands[b.me] = own
}

func (k *Call) foldOperands(b *board, dst []byte) {
	k.fold(dst, b.operands, b.spare)
	b.operands[b.me] = nil // it is the program's memory
}

// reduceScatterOnBoard combines all ranks' pieces for this one in dst.
func (k *Call) reduceScatterOnBoard(b *board, dst []byte, src pieces, longest int) {
	for at, step := 0, b.share(k.op.Size); k.more(at, longest); at += step {
		size := min(longest-at, step)
		k.spread(b, &src, at, size)
		if k.postAndCollect(b, everybody) {
			b.takeOperands(cut(src.at(b.me), at, size), size)
			k.foldOperands(b, cut(dst, at, size))
		}
	}
}

// reduceSliced has each rank combine one slice. In a round it posts a part of the others'
// slices, and in the gap for its own, its result for the round before.
func (k *Call) reduceSliced(b *board, dst, src []byte, root int) {
	uncached := b.outgrowsCaches(dst, src)
	in := slicesOf(src, b.size, k.op.Size)
	results, step := pieces{data: dst, each: in.each}, min(b.share(k.op.Size), in.each)
	for at := 0; k.more(at, in.each+step); at += step {
		if k.spread(b, &in, at, step); at > 0 {
			k.foldOperands(b, b.slot(b.me, b.me, step)[:len(b.operands[b.me])])
		}
		if at < in.each {
			k.postAndAwaitAll(b)
			b.takeOperands(cut(in.at(b.me), at, step), step)
		} else {
			k.postAndCollect(b, root)
		}
		if at == 0 || k.err != nil || root != everybody && root != b.me {
			continue
		}
		for distance := range b.size {
			rank := b.wrap(b.me + distance)
			putResult(cut(results.at(rank), at-step, step), b.slot(rank, rank, step), uncached)
		}
	}
}

// allreducePair has each of two ranks combine one half where the other has posted it, which
// is where it posts in the next round.
func (k *Call) allreducePair(b *board, dst, src []byte) {
	uncached := b.outgrowsCaches(dst, src)
	in, other := slicesOf(src, 2, k.op.Size), 1-b.me
	results, step := pieces{data: dst, each: in.each}, b.share(k.op.Size)
	// Going a little at a time keeps the program's two buffers streaming at once.
	stride := max(1024/k.op.Size, 1) * k.op.Size
	if k.op.Defer != nil {
		stride = step
	}
	var home []byte // of the result that the other rank has posted last
	for at := 0; k.more(at, in.each); at += step {
		lane, lent := k.outbox(b, limits.lane), cut(in.at(other), at, step)
		for i := 0; i < max(len(home), len(lent)); i += stride {
			fetch(lent, i+2*stride, stride, uncached)
			putResult(cut(home, i, stride), lane[i:], uncached)
			copy(lane[i:], cut(lent, i, stride))
		}
		k.postAndAwaitAll(b)
		own, mine := cut(in.at(b.me), at, step), cut(results.at(b.me), at, step)
		lane = k.outbox(b, limits.lane)[:len(own)]
		for i := 0; i < len(own); i += stride {
			fetch(own, i+2*stride, stride, uncached)
			part := cut(lane, i, stride)
			k.combineWith(part, own[i:], part, other == 0)
			putResult(mine[i:], part, uncached)
		}
		k.postAndAwaitAll(b)
		home = cut(results.at(other), at, step)
	}
	copy(home, b.inbox(other))
}

// outgrowsCaches reports whether the ranks' results would only push their operands out of the
// caches. One that is in place goes where its operand has just been read.
func (b *board) outgrowsCaches(dst, src []byte) bool {
	return len(dst)*b.size >= limits.uncached && base(dst) != base(src)
}

func putResult(dst, src []byte, uncached bool) {
	if uncached {
		mem.CopyNonTemporal(dst, src)
	} else {
		copy(dst, src)
	}
}

// fetch makes up for the processor's own prefetching, which stops at the end of each page.
func fetch(data []byte, at, size int, uncached bool) {
	if uncached && at < len(data) {
		mem.PrefetchRead(data[at:min(at+size, len(data))])
	}
}

// scanOnBoard combines the operands in the same order as scanDoubling.
func (k *Call) scanOnBoard(b *board, dst, src []byte, exclusive bool) {
	if out := k.outbox(b, len(src)); b.me < b.size-1 {
		copy(out, src)
	}
	k.post(b)
	for rank := b.me - 1; rank >= 0; rank-- {
		k.follow(b, rank)
	}
	if b.me == 0 && !exclusive {
		copy(dst, src)
	}
	for distance := 1; distance <= b.me && k.err == nil; distance, src = 2*distance, dst {
		if below := k.foldRun(b, b.me-distance, distance, len(src)); exclusive && distance == 1 {
			copy(dst, below)
		} else {
			k.combine(dst, below, src)
		}
	}
	k.vouch(b)
}

// foldRun returns the result of the n ranks up to last, as far as they exist. n is a power of two.
func (k *Call) foldRun(b *board, last, n, size int) []byte {
	switch {
	case n == 1:
		return b.inbox(last)[:size]
	case last < n/2:
		return k.foldRun(b, last, n/2, size)
	}
	result := k.temp(size)
	k.combine(result, k.foldRun(b, last-n/2, n/2, size), k.foldRun(b, last, n/2, size))
	return result
}
