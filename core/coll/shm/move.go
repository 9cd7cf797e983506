package shm

import (
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
)

// The algorithms that only move data: the sender copies it in, and the receiver copies it out,
// as much at a time as fits. All but Gather and Alltoall leave out a rank's block for itself.

// Bcast posts half a data buffer at a time, so that the readers start early.
func (b *Buffer) Bcast(data []byte, root int) {
	for at, step := 0, tune.CollDataBuffer/2; b.More(at, len(data)); at += step {
		part := algo.Cut(data, at, step)
		out := b.startOneWay(len(part))
		if b.Me == root {
			b.put(out, part)
		}
		if b.hearRoot(root) {
			b.take(part, b.dataOf(root))
			b.checkIntact()
		}
	}
}

// hearRoot posts, and reports whether this rank is to read what the root has posted.
func (b *Buffer) hearRoot(root int) bool {
	b.post(b.Me) // prefetching the root's flag would take its line while the root is about to write it
	if b.Me == root {
		return false
	}
	b.follow(root)
	return b.Err == nil
}

// Gather fills all at root, which may be [algo.All].
func (b *Buffer) Gather(all *algo.Blocks, mine []byte, longest, root int) {
	for at := 0; b.More(at, longest); at += tune.CollDataBuffer {
		size := min(longest-at, tune.CollDataBuffer)
		part := algo.Cut(mine, at, size)
		out := b.startTowards(root, size)
		if b.Me != root {
			b.put(out, part)
		}
		ownFirst := size <= tune.CollOwnBlockFirst
		reads := b.collectDuring(root, func() {
			if ownFirst {
				all.Fill(b.Me, at, part)
			}
		})
		for distance := 1; reads && distance < b.Size; distance++ {
			rank := b.Wrap(b.Me + distance)
			began := b.startTiming(size)
			all.Fill(rank, at, b.dataOf(rank)[:size])
			b.endTiming(reading, size, began)
		}
		if reads && !ownFirst {
			all.Fill(b.Me, at, part)
		}
	}
}

// Scatter deals out the root's src in blocks as long as dst.
func (b *Buffer) Scatter(dst, src []byte, root int) {
	step := len(dst)
	if step*b.Size > tune.CollDataBuffer {
		step = b.cellSize(1)
	}
	for at := 0; b.More(at, len(dst)); at += max(step, 1) {
		part := algo.Cut(dst, at, step)
		b.startOneWay(b.Size * len(part))
		for distance := 1; b.Me == root && distance < b.Size && b.mayFill(); distance++ {
			rank := b.Wrap(root + distance)
			b.put(b.ownCell(root, rank, len(part)), src[rank*len(dst)+at:])
		}
		if b.hearRoot(root) {
			b.take(part, b.ownCell(root, b.Me, len(part)))
			b.checkIntact()
		}
	}
}

// fillCells starts a round with size bytes for each other rank, which come from at in its block.
func (b *Buffer) fillCells(src *algo.Blocks, at, size int) {
	b.startCells(b.Size * size)
	for rank := 0; rank < b.Size && b.mayFill(); rank++ {
		if rank != b.Me {
			b.put(b.cell(b.Me, rank, size), algo.Cut(src.At(rank), at, size))
		}
	}
}

// Alltoall exchanges blocks of one size. dst may be src.
func (b *Buffer) Alltoall(dst, src *algo.Blocks) {
	for at, step := 0, b.cellSize(1); b.More(at, src.Each); at += step {
		size := min(src.Each-at, step)
		b.fillCells(src, at, size)
		own := func() { dst.Fill(b.Me, at, src.At(b.Me)[at:at+size]) }
		ownFirst := size <= tune.CollOwnBlockFirst
		if !b.collectDuring(algo.All, func() {
			if ownFirst {
				own()
			}
		}) {
			return
		}
		for distance := 1; distance < b.Size; distance++ {
			rank := b.Wrap(b.Me + distance)
			b.take(dst.At(rank)[at:at+size], b.cell(rank, b.Me, size))
		}
		if !ownFirst {
			own()
		}
	}
}

// A cellHeader starts each cell of an alltoallv.
type cellHeader struct {
	size        int
	longest     int // of the blocks that the sender posts, from which all know the number of rounds
	fingerprint algo.Fingerprint
	_           int // copy is slow unless both sides are aligned to 32 bytes
}

// Alltoallv moves the blocks that fit in a few rounds, and marks them as delivered. Ranks that
// take turns on the cores lose more by a rendezvous, and so go on for longer.
func (b *Buffer) Alltoallv(dst, src *algo.Blocks, oversubscribed bool) {
	const rounds, oversubscribedRounds = 8, 64
	size, header := b.cellSize(mem.CacheLine), mem.SizeOf[cellHeader]()
	if b.Size == 2 { // see ownCell
		size = tune.CollDataBuffer
	}
	step := size - header
	limit := min(rounds*step+1, tune.CollSingleCopy)
	if oversubscribed {
		limit = oversubscribedRounds*step + 1
	}
	dst.Delivered, src.Delivered = limit, limit
	longest := 0
	for rank := range b.Size {
		if block := src.Buffer(rank); rank != b.Me && block.Size < limit {
			longest = max(longest, block.Size)
		}
	}
	for at := 0; b.More(at, longest); at += step {
		b.startCells(tune.CollDataBuffer)
		for distance := 1; distance < b.Size && b.Err == nil; distance++ {
			rank := b.Wrap(b.Me + distance)
			cell, block := b.cell(b.Me, rank, size), src.Buffer(rank)
			mem.View[cellHeader](cell, 0, 1)[0] = cellHeader{block.Size, longest, b.FingerprintOf(block), 0}
			switch {
			case at >= block.Size || block.Size >= limit:
			case block.Layout == nil:
				b.put(cell[header:], block.Bytes()[at:])
			default:
				block.Pack(cell[header:], at)
			}
		}
		b.collect(algo.All)
		for distance := 1; distance < b.Size && b.Err == nil; distance++ {
			rank := b.Wrap(b.Me + distance)
			cell, block := b.cell(rank, b.Me, size), dst.Buffer(rank)
			h := mem.View[cellHeader](cell, 0, 1)[0]
			longest = max(longest, h.longest)
			if b.accepts(rank, block, h.size, h.fingerprint) && at < block.Size && block.Size < limit {
				size := min(block.Size-at, step)
				began := b.startTiming(size)
				block.Unpack(at, cell[header:])
				b.endTiming(reading, size, began)
			}
		}
	}
}

// accepts reports whether a rank has posted a block of the size and fingerprint that suit in.
func (b *Buffer) accepts(rank int, in datatype.Buffer, sent int, theirs algo.Fingerprint) bool {
	if sent != in.Size {
		b.WrongSize(b.Member(rank), sent, in.Size)
	} else if mine := b.FingerprintOf(in); mine != theirs && !mine.Matches(theirs) {
		b.Mismatch(b.Member(rank), mine, theirs)
	}
	return b.Err == nil
}
