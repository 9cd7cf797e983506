package algo

import (
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// Cut returns the part of data that lies within size bytes from at.
func Cut(data []byte, at, size int) []byte {
	return data[min(at, len(data)):min(at+size, len(data))]
}

// Blocks is a buffer for each rank. They are in a List, or end to end in Data, or else all the same One.
type Blocks struct {
	Data    []byte
	Each    int   // the size of a block; the last ones may be cut short
	Offsets []int // or where each starts, and the last ends
	List    []datatype.Buffer
	One     datatype.Buffer
	// Delivered is the size below which a block needs no message. It is 0 unless the ranks
	// have told each other the sizes, since even an empty message shows that they agree.
	Delivered int
}

// Equal cuts data into n equal blocks.
func Equal(data []byte, n int) Blocks {
	return Blocks{Data: data, Each: len(data) / max(n, 1)}
}

// Slices cuts data into n nearly equal blocks of whole units.
func Slices(data []byte, n, unit int) Blocks {
	return Blocks{Data: data, Each: (len(data) + n*unit - 1) / (n * unit) * unit}
}

// Offsets returns where each of n blocks starts, and the last ends.
func (s *State) Offsets(n int, size func(i int) int) []int {
	offsets := s.TempInts(n + 1)
	offsets[0] = 0
	for i := range n {
		offsets[i+1] = offsets[i] + size(i)
	}
	return offsets
}

// Offset returns where a rank's block starts in Data. Past the last rank, that is the end.
func (b *Blocks) Offset(rank int) int {
	if b.Offsets != nil {
		return b.Offsets[min(rank, len(b.Offsets)-1)]
	}
	return min(rank*b.Each, len(b.Data))
}

// Run returns the blocks in Data from one rank up to another.
func (b *Blocks) Run(from, to int) []byte { return b.Data[b.Offset(from):b.Offset(to)] }

// At returns a rank's block in Data.
func (b *Blocks) At(rank int) []byte { return b.Run(rank, rank+1) }

// Buffer returns a rank's block, wherever it is.
func (b *Blocks) Buffer(rank int) datatype.Buffer {
	if b.List != nil {
		return b.List[rank]
	}
	return b.unlisted(rank)
}

// unlisted is apart from Buffer so that the compiler can inline that.
func (b *Blocks) unlisted(rank int) datatype.Buffer {
	if b.Data == nil {
		return b.One
	}
	return datatype.Bytes(b.At(rank))
}

// Fill copies as much of data as fits into a rank's block in Data or List, from at. Like [Copy],
// it leaves data that is in place alone.
func (b *Blocks) Fill(rank, at int, data []byte) {
	var block []byte
	switch {
	case b.List == nil:
		block = b.At(rank)
	case b.List[rank].Layout == nil:
		block = b.List[rank].Bytes()
	case at < b.List[rank].Size:
		b.List[rank].Unpack(at, data)
	}
	if part := Cut(block, at, len(data)); mem.Base(part) != mem.Base(data) {
		copy(part, data)
	}
}

// Measure returns the size of the longest of n blocks, and that of all.
func (b *Blocks) Measure(n int) (longest, total int) {
	if b.List == nil && b.Offsets == nil {
		return b.Each, len(b.Data)
	}
	for rank := range n {
		size := b.Buffer(rank).Size
		longest, total = max(longest, size), total+size
	}
	return longest, total
}

// Contiguous returns memory for the n blocks of b end to end, which Distribute then puts in their places.
func (s *State) Contiguous(b *Blocks, n int) Blocks {
	if b.List == nil {
		return *b
	}
	offsets := s.Offsets(n, func(rank int) int { return b.List[rank].Size })
	return Blocks{Data: s.Temp(offsets[n]), Offsets: offsets}
}

// Distribute fills b from what Contiguous has returned for it.
func (s *State) Distribute(b, from *Blocks) {
	for rank := 0; rank < len(b.List) && s.Err == nil; rank++ {
		b.List[rank].Unpack(0, from.At(rank))
	}
}

// Copy leaves a block that is in place alone, as its memory may be read-only.
func Copy(dst, src datatype.Buffer) {
	if dst.Base != src.Base || dst.Layout != src.Layout {
		datatype.Copy(dst, src)
	}
}

// Digest returns a length for a fingerprint, which stands for the sizes of n blocks.
func (b *Blocks) Digest(n int) int {
	var sum uint64
	for rank := range n {
		sum = Mix(sum, uint64(b.Buffer(rank).Size)+1)
	}
	return int(sum | LongLength)
}
