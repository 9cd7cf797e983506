package datatype

import "unsafe"

// The loops here copy blocks as byte arrays, which need no alignment, and form pointers only to the
// blocks that they copy. They use unsafe itself, since the helpers of package mem would put them
// over the compiler's budget for inlining.

// A strided value is a series of addresses, stride apart.
type strided struct {
	start  unsafe.Pointer
	stride int
}

func (s strided) plus(offset int) strided {
	return strided{unsafe.Add(s.start, offset), s.stride}
}
func (s strided) at(i int) unsafe.Pointer { return unsafe.Add(s.start, i*s.stride) }

// A word is a block that the compiler copies without a call.
type word interface {
	[1]byte | [2]byte | [4]byte | [8]byte | [16]byte
}

// moveVector transfers n blocks between strided memory and contiguous packed bytes.
func moveVector(dir direction, memory unsafe.Pointer, stride int, packed unsafe.Pointer, size, n int) {
	if done := moveVectorFast(dir, memory, stride, packed, size, n); done < n {
		rest := strided{memory, stride}.plus(done * stride)
		moveBlocks(dir, rest, strided{packed, size}.plus(done*size), size, n-done)
	}
}

// moveBlocks transfers n blocks of size bytes.
func moveBlocks(dir direction, memory, packed strided, size, n int) {
	dst, src := packed, memory
	if dir == unpacking {
		dst, src = src, dst
	}
	switch {
	case size == 1:
		copyWords[[1]byte](dst, src, n)
	case size == 2:
		copyWords[[2]byte](dst, src, n)
	case size == 4:
		copyWords[[4]byte](dst, src, n)
	case size == 8:
		copyWords[[8]byte](dst, src, n)
	case size == 16:
		copyWords[[16]byte](dst, src, n)
	case 8 < size && size < 16:
		copyEnds[[8]byte](dst, src, size, n)
	case 16 < size && size <= 32:
		copyEnds[[16]byte](dst, src, size, n)
	default:
		for i := range n {
			copy(unsafe.Slice((*byte)(dst.at(i)), size), unsafe.Slice((*byte)(src.at(i)), size))
		}
	}
}

func copyWords[W word](dst, src strided, n int) {
	for to, from := 0, 0; n > 0; n, to, from = n-1, to+dst.stride, from+src.stride {
		*(*W)(unsafe.Add(dst.start, to)) = *(*W)(unsafe.Add(src.start, from))
	}
}

// copyEnds copies blocks of one to two words, as a first and a last that may overlap.
func copyEnds[W word](dst, src strided, size, n int) {
	var w W
	last := size - len(w)
	for i := range n {
		to, from := dst.at(i), src.at(i)
		*(*W)(to) = *(*W)(from)
		*(*W)(unsafe.Add(to, last)) = *(*W)(unsafe.Add(from, last))
	}
}

// moveTable transfers a block of size bytes at each of offsets.
func moveTable(dir direction, origin unsafe.Pointer, offsets []int, packed unsafe.Pointer, size int) {
	switch size {
	case 4:
		moveTableWords[[4]byte](dir, origin, offsets, packed)
	case 8:
		moveTableWords[[8]byte](dir, origin, offsets, packed)
	case 16:
		moveTableWords[[16]byte](dir, origin, offsets, packed)
	default:
		for i, offset := range offsets {
			block := unsafe.Slice((*byte)(unsafe.Add(packed, i*size)), size)
			piece{offset, size, nil}.move(dir, origin, 0, block)
		}
	}
}

func moveTableWords[W word](dir direction, origin unsafe.Pointer, offsets []int, packed unsafe.Pointer) {
	words := unsafe.Slice((*W)(packed), len(offsets))
	if dir == packing {
		for i, offset := range offsets {
			words[i] = *(*W)(unsafe.Add(origin, offset))
		}
		return
	}
	for i, offset := range offsets {
		*(*W)(unsafe.Add(origin, offset)) = words[i]
	}
}
