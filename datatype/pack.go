package datatype

import "github.com/methane/methane/internal/mem"

// The pointers in this file are valid because each is to a byte that the layout
// selects, which the caller guarantees to be there, or to one within the packed slice.

// Pack fills dst with the packed bytes from offset on, of the memory at base.
// Like copy, it stops at the end of either.
func (l *Layout) Pack(dst []byte, base mem.Pointer, offset int) {
	l.move(packing, base, offset, dst)
}

// Unpack stores src as the packed bytes from offset on, of the memory at base.
// Like copy, it stops at the end of either. It writes no other byte.
func (l *Layout) Unpack(base mem.Pointer, offset int, src []byte) {
	l.move(unpacking, base, offset, src)
}

type direction bool

const (
	packing   direction = false
	unpacking direction = true
)

func (l *Layout) move(dir direction, base mem.Pointer, offset int, packed []byte) {
	if n := min(len(packed), l.Size()-offset); n > 0 && offset >= 0 {
		l.data.move(dir, base, offset, packed[:n])
	}
}

// move transfers the bytes of p that start at skip. packed is not empty, and
// does not go past the end of p.
func (p piece) move(dir direction, origin mem.Pointer, skip int, packed []byte) {
	origin = mem.Add(origin, p.offset)
	s := p.shape
	if s == nil {
		memory := mem.Bytes(mem.Add(origin, skip), len(packed))
		if dir == packing {
			copy(packed, memory)
		} else {
			copy(memory, packed)
		}
		return
	}
	for i, skip := s.seek(skip); len(packed) > 0; skip = 0 {
		if s.parts == nil && skip == 0 && len(packed) >= s.item.size {
			items := len(packed) / s.item.size
			s.moveItems(dir, origin, i, items, packed)
			i, packed = i+items, packed[items*s.item.size:]
			continue
		}
		child := s.child(i)
		n := min(len(packed), child.size-skip)
		child.move(dir, origin, skip, packed[:n])
		i, packed = i+1, packed[n:]
	}
}

// A vector of small items with gaps in them, such as an array of C structs, is
// moved a field at a time, in batches that stay in the first-level cache.
const (
	smallItem = 128
	itemBatch = 64
)

// moveItems transfers n whole items of a vector or table, from the first on.
func (s *shape) moveItems(dir direction, origin mem.Pointer, first, n int, packed []byte) {
	item, start := s.item, mem.Base(packed)
	switch {
	case item.shape == nil && s.offsets != nil:
		moveTable(dir, origin, s.offsets[first:first+n], start, item.size)
	case item.shape == nil:
		moveVector(dir, mem.Add(origin, first*s.stride), s.stride, start, item.size, n)
	case s.offsets == nil && item.size <= smallItem && n > item.shape.children():
		for i := 0; i < n; i += itemBatch {
			memory := strided{mem.Add(origin, (first+i)*s.stride), s.stride}
			item.moveFields(dir, memory, strided{mem.Add(start, i*item.size), item.size}, min(itemBatch, n-i))
		}
	default:
		for i := range n {
			s.child(first+i).move(dir, origin, 0, packed[i*item.size:][:item.size])
		}
	}
}

// moveFields transfers n copies of p, taking each run through all the copies.
func (p piece) moveFields(dir direction, memory, packed strided, n int) {
	memory = memory.plus(p.offset)
	if p.shape == nil {
		moveBlocks(dir, memory, packed, p.size, n)
		return
	}
	done := 0
	for i := range p.shape.children() {
		child := p.shape.child(i)
		child.moveFields(dir, memory, packed.plus(done), n)
		done += child.size
	}
}
