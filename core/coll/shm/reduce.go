package shm

import (
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// The reductions. A data buffer must have room for an element from each rank. The root may be
// [algo.All]. dst counts only there, and may be src.

// ReduceFlat has the ranks post their operands, and each that wants the result combine all of
// them. Long data goes half a data buffer at a time, so that the others copy while the root combines.
func (b *Buffer) ReduceFlat(dst, src []byte, root int) {
	if len(src) > tune.CollDataBuffer/2 {
		for at, step := 0, b.Whole(tune.CollDataBuffer/2); b.More(at, len(src)); at += step {
			b.ReduceFlat(algo.Cut(dst, at, step), algo.Cut(src, at, step), root)
		}
		return
	}
	out := b.startTowards(root, len(src))
	if b.Me != root {
		b.put(out, src)
	}
	switch {
	case !b.collect(root):
	case b.Size == 2: // a list of operands would cost more than the arithmetic
		b.combinePair(dst[:len(src)], src, b.dataOf(1-b.Me))
	default:
		for rank := range b.operands {
			b.operands[rank] = b.dataOf(rank)
		}
		b.foldOperands(dst[:len(src)], src)
	}
}

// combinePair combines the operands of the only two ranks.
func (b *Buffer) combinePair(dst, own, theirs []byte) {
	began := b.startTiming(len(dst))
	b.CombineWith(dst, own, theirs, b.Me == 1)
	b.endTiming(reading, len(dst), began)
}

// takeCells makes operands of this round's cells for this rank.
func (b *Buffer) takeCells(size int) {
	for rank := range b.operands {
		b.operands[rank] = b.cell(rank, b.Me, size)
	}
}

// foldOperands combines the other ranks' operands with this rank's own.
func (b *Buffer) foldOperands(dst, own []byte) {
	b.operands[b.Me] = own
	b.Fold(dst, b.operands, b.spare)
	b.operands[b.Me] = nil // it is the program's memory
}

// ReduceScatter combines all ranks' blocks for this one in dst.
func (b *Buffer) ReduceScatter(dst []byte, src *algo.Blocks, longest int) {
	for at, step := 0, b.cellSize(b.Op.Size); b.More(at, longest); at += step {
		size := min(longest-at, step)
		b.fillCells(src, at, size)
		result, own := algo.Cut(dst, at, size), algo.Cut(src.At(b.Me), at, size)
		switch {
		case !b.collect(algo.All):
		case b.Size == 2:
			b.combinePair(result, own, b.cell(1-b.Me, b.Me, size))
		default:
			b.takeCells(size)
			b.foldOperands(result, own)
		}
	}
}

// ReduceSliced has each of three or more ranks combine one slice. In a round, a rank posts its
// operands for a part of the others' slices, and in its own cell its result for the round before.
func (b *Buffer) ReduceSliced(dst, src []byte, root int) {
	nonTemporal := b.outgrowsCaches(dst, src)
	in := algo.Slices(src, b.Size, b.Op.Size)
	results := algo.Blocks{Data: dst, Each: in.Each}
	step := min(b.cellSize(b.Op.Size), in.Each)
	for at := 0; b.More(at, in.Each+step); at += step {
		b.fillCells(&in, at, step)
		if at > 0 {
			own := algo.Cut(in.At(b.Me), at-step, step)
			b.foldOperands(b.cell(b.Me, b.Me, step)[:len(own)], own)
		}
		if at < in.Each {
			b.collect(algo.All)
			b.takeCells(step)
		} else {
			b.collect(root)
		}
		if at == 0 || b.Err != nil || root != algo.All && root != b.Me {
			continue
		}
		for distance := range b.Size {
			rank := b.Wrap(b.Me + distance)
			putResult(algo.Cut(results.At(rank), at-step, step), b.cell(rank, rank, step), nonTemporal)
		}
	}
}

// AllreducePair is ReduceSliced for two ranks, with fewer cache lines moved. Each combines its
// half where the other has posted it, which is where it posts itself in the next round.
func (b *Buffer) AllreducePair(dst, src []byte) {
	nonTemporal := b.outgrowsCaches(dst, src)
	in, other := algo.Slices(src, 2, b.Op.Size), 1-b.Me
	results := algo.Blocks{Data: dst, Each: in.Each}
	step := b.cellSize(b.Op.Size)
	stride := b.Whole(1024) // a little at a time keeps the program's two buffers streaming at once
	if b.Op.Defer != nil {
		stride = step
	}
	var pending []byte // where the result goes that the other rank has posted last
	for at := 0; b.More(at, in.Each); at += step {
		data := b.startRound(tune.CollDataBuffer)
		theirs := algo.Cut(in.At(other), at, step)
		for i := 0; i < max(len(pending), len(theirs)); i += stride {
			prefetch(theirs, i+2*stride, stride, nonTemporal)
			putResult(algo.Cut(pending, i, stride), data[i:], nonTemporal)
			copy(data[i:], algo.Cut(theirs, i, stride))
		}
		b.collect(algo.All)
		own := algo.Cut(in.At(b.Me), at, step)
		result := algo.Cut(results.At(b.Me), at, step)
		data = b.startRound(tune.CollDataBuffer)[:len(own)]
		for i := 0; i < len(own); i += stride {
			prefetch(own, i+2*stride, stride, nonTemporal)
			part := algo.Cut(data, i, stride)
			b.CombineWith(part, own[i:], part, other == 0)
			putResult(result[i:], part, nonTemporal)
		}
		b.collect(algo.All)
		pending = algo.Cut(results.At(other), at, step)
	}
	copy(pending, b.dataOf(other))
}

// outgrowsCaches reports whether the ranks' results would only push their operands out of the
// caches. One that is in place goes where its operand has just been read.
func (b *Buffer) outgrowsCaches(dst, src []byte) bool {
	return len(dst)*b.Size >= tune.CollNonTemporal && mem.Base(dst) != mem.Base(src)
}

func putResult(dst, src []byte, nonTemporal bool) {
	if nonTemporal {
		mem.CopyNonTemporal(dst, src)
	} else {
		copy(dst, src)
	}
}

// prefetch makes up for the processor's own prefetching, which stops at the end of each page.
func prefetch(data []byte, at, size int, nonTemporal bool) {
	if nonTemporal {
		mem.PrefetchRead(algo.Cut(data, at, size))
	}
}

// Scan takes one round, and combines the operands in the same order as recursive doubling.
func (b *Buffer) Scan(dst, src []byte, exclusive bool) {
	out := b.startOneWay(len(src))
	if b.Me < b.Size-1 {
		b.put(out, src)
	}
	b.post(max(b.Me-1, 0))
	if b.Me == 0 {
		if !exclusive {
			copy(dst, src)
		}
		return
	}
	for rank := b.Me - 1; rank >= 0; rank-- {
		b.follow(rank)
	}
	if b.Err != nil {
		return
	}
	if exclusive {
		copy(dst, b.dataOf(b.Me-1))
	} else {
		b.Combine(dst, b.dataOf(b.Me-1), src)
	}
	for distance := 2; distance <= b.Me; distance *= 2 {
		b.Combine(dst, b.foldRun(b.Me-distance, distance, len(src)), dst)
	}
	b.checkIntact()
}

// foldRun returns the result of the n ranks up to last, as far as they exist. n is a power of two.
func (b *Buffer) foldRun(last, n, size int) []byte {
	switch {
	case n == 1:
		return b.dataOf(last)[:size]
	case last < n/2:
		return b.foldRun(last, n/2, size)
	}
	result := b.Temp(size)
	b.Combine(result, b.foldRun(last-n/2, n/2, size), b.foldRun(last, n/2, size))
	return result
}
