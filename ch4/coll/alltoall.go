package coll

import "github.com/methane/methane/ch4/datatype"

// blocks has a buffer for each rank.
type blocks struct {
	pieces
	each []datatype.Buffer // if set, it replaces the pieces
}

func (b *blocks) buffer(rank int) datatype.Buffer {
	if b.each != nil {
		return b.each[rank]
	}
	return datatype.Bytes(b.at(rank))
}

// alltoall exchanges blocks of one size. dst may be src.
func (k *Call) alltoall(t *team, dst, src []byte) {
	in, out := blocks{pieces: equalPieces(dst, t.size)}, blocks{pieces: equalPieces(src, t.size)}
	switch {
	case t.size >= limits.bruckFrom && len(src)/t.size <= limits.bruck:
		k.alltoallBruck(t, in.pieces, out.pieces)
	case len(src) > 0 && base(dst) == base(src):
		k.swap(t, &in)
	default:
		k.exchange(t, &in, &out)
	}
}

// exchange sends each block straight to its rank.
func (k *Call) exchange(t *team, dst, src *blocks) {
	for first := 1; first < t.size; first += limits.window {
		last := min(first+limits.window, t.size)
		for distance := first; distance < last; distance++ {
			k.irecv(dst.buffer(t.wrap(t.me-distance)), t.beside(-distance))
		}
		for distance := first; distance < last; distance++ {
			k.isend(src.buffer(t.wrap(t.me+distance)), t.beside(distance))
		}
		k.finish()
	}
	datatype.Copy(dst.buffer(t.me), src.buffer(t.me))
}

// swap exchanges blocks in place, with one partner at a time.
func (k *Call) swap(t *team, all *blocks) {
	mark := k.mark()
	for round := range t.size {
		if partner := t.wrap(round - t.me); partner != t.me {
			block := all.buffer(partner)
			out := k.temp(block.Size)
			block.Pack(out, 0)
			k.irecv(block, t.member(partner))
			k.isend(datatype.Bytes(out), t.member(partner))
			k.finish()
			k.release(mark)
		}
	}
}

// alltoallBruck moves each block by the powers of two that add up to its distance.
func (k *Call) alltoallBruck(t *team, dst, src pieces) {
	held := equalPieces(k.temp(len(src.data)), t.size) // by the distance that each has to go
	rotate(held.data, src.data, src.offset(t.me))
	out, in := k.temp(t.size/2*src.each), k.temp(t.size/2*src.each)
	for step := 1; step < t.size; step *= 2 {
		size := 0
		for first := step; first < t.size; first += 2 * step {
			size += copy(out[size:], held.run(first, min(first+step, t.size)))
		}
		k.sendrecv(out[:size], t.beside(step), in[:size], t.beside(-step))
		size = 0
		for first := step; first < t.size; first += 2 * step {
			size += copy(held.run(first, min(first+step, t.size)), in[size:])
		}
	}
	for distance := range t.size {
		copy(dst.at(t.wrap(t.me-distance)), held.at(distance))
	}
}

// rotate copies src to dst, starting at the given offset and wrapping round.
func rotate(dst, src []byte, offset int) { copy(dst[copy(dst, src[offset:]):], src[:offset]) }
