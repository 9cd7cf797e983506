package coll

import "github.com/methane/methane/datatype"

// cut returns the part of data that lies within size bytes from at.
func cut(data []byte, at, size int) []byte { return data[min(at, len(data)):min(at+size, len(data))] }

// rotate copies src to dst, starting at the given offset and wrapping round.
func rotate(dst, src []byte, offset int) { copy(dst[copy(dst, src[offset:]):], src[:offset]) }

// pieces is contiguous memory with a piece for each rank.
type pieces struct {
	data    []byte
	offsets []int // where each starts, and the last ends; or nil if they are regular
	each    int   // the size of a regular piece; the last ones may be cut short
}

func equalPieces(data []byte, n int) pieces { return pieces{data: data, each: len(data) / max(n, 1)} }

// slicesOf cuts data into n nearly equal pieces of whole units.
func slicesOf(data []byte, n, unit int) pieces {
	return pieces{data: data, each: (len(data) + n*unit - 1) / (n * unit) * unit}
}

// offsets returns where each of n pieces starts, and the last ends.
func (k *Call) offsets(n int, size func(i int) int) []int {
	offsets := k.tempInts(n + 1)
	offsets[0] = 0
	for i := range n {
		offsets[i+1] = offsets[i] + size(i)
	}
	return offsets
}

func (p *pieces) offset(i int) int {
	if p.offsets != nil {
		return p.offsets[i]
	}
	return min(i*p.each, len(p.data))
}

// run returns the pieces from one rank up to another.
func (p *pieces) run(from, to int) []byte { return p.data[p.offset(from):p.offset(to)] }

func (p *pieces) at(i int) []byte { return p.run(i, i+1) }

// blocks is a buffer for each rank, anywhere in memory.
type blocks struct {
	pieces
	list []datatype.Buffer // if set, it replaces the pieces
	// settled is the size below which a block needs no message. It is 0 unless the ranks
	// have told each other the sizes, since even an empty message shows that they agree.
	settled int
}

func (b *blocks) buffer(rank int) datatype.Buffer {
	if b.list != nil {
		return b.list[rank]
	}
	return datatype.Bytes(b.at(rank))
}

// measure returns the size of the longest of n blocks, and that of all.
func (b *blocks) measure(n int) (longest, total int) {
	if b.list == nil && b.offsets == nil {
		return b.each, len(b.data)
	}
	for rank := range n {
		size := b.buffer(rank).Size
		longest, total = max(longest, size), total+size
	}
	return longest, total
}

// contiguous returns memory for n blocks, which distribute then puts in their places.
func (k *Call) contiguous(b *blocks, n int) pieces {
	if b.list == nil {
		return b.pieces
	}
	offsets := k.offsets(n, func(rank int) int { return b.list[rank].Size })
	return pieces{data: k.temp(offsets[n]), offsets: offsets}
}

func (k *Call) distribute(b *blocks, from pieces) {
	for rank := 0; rank < len(b.list) && k.err == nil; rank++ {
		b.list[rank].Unpack(0, from.at(rank))
	}
}

func (k *Call) irecvBlock(b *blocks, rank, from int) {
	if block := b.buffer(rank); block.Size >= b.settled {
		k.irecv(block, from)
	}
}

func (k *Call) isendBlock(b *blocks, rank, to int) {
	if block := b.buffer(rank); block.Size >= b.settled {
		k.isend(block, to)
	}
}
