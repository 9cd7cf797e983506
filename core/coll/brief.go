package coll

import (
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/op"
)

// brief runs a collective whose data fits in a note, and reports whether a was one. They are
// what programs repeat most, and the general path's checks and choices would take as long as
// the exchange. Whatever is unusual is left to that path, whose rounds are the same.
func (k *Call) brief(a *Args) bool {
	c, kind := k.c, a.Kind
	b := c.group.board
	if b == nil || !c.plain || a.Err != nil {
		return false
	}
	if kind == Barrier {
		k.print = newFingerprint(Barrier, op.UserDefined, 0, 0, 0).after(c.history)
		k.remember()
		k.meet(b)
		return true
	}
	// Every rank has one block. Some also have another side, of so many blocks.
	one, other, blocks, root, both := &a.Src, &a.Dst, 1, 0, true
	switch kind {
	case Allreduce, Scan, Exscan:
	case Allgather:
		blocks = b.size
	case Reduce:
		root, both = a.Root, a.Root == b.me
	case Gather:
		root, both, blocks = a.Root, a.Root == b.me, b.size
	case Bcast:
		root, both, one, other = a.Root, a.Root == b.me, other, one
	case Scatter:
		if root, both, blocks, one, other = a.Root, a.Root == b.me, b.size, other, one; one.Size*blocks > noteData {
			return false
		}
	case Gatherv:
		return k.briefVaried(b, a, &a.Src, &a.Dst, a.Dsts, noteData)
	case Scatterv:
		return k.briefVaried(b, a, &a.Dst, &a.Src, a.Srcs, b.noteShare())
	default:
		return false
	}
	size, code := one.Size, op.UserDefined
	if uint(root) >= uint(b.size) || uint(size-1) >= noteData || size*b.size > limits.whole || one.Layout != nil ||
		both && (other.Size != blocks*size || other.Layout != nil || other.Signature != one.Signature ||
			(blocks > 1 || one.Base != other.Base) && overlap(*one, *other)) {
		return false
	}
	if kind.has(reduces) {
		if a.Op == nil || a.Op.Size == 0 {
			return false
		}
		k.op, code = a.Op, a.Op.Code
	}
	k.print = newFingerprint(kind, code, root, size, one.Signature).after(c.history)
	if k.remember(); kind == Allreduce {
		k.reduceWhole(b, other.Bytes(), one.Bytes(), everybody)
	} else {
		k.doBrief(b, a, one.Bytes())
	}
	return true
}

func (k *Call) doBrief(b *board, a *Args, mine []byte) {
	switch a.Kind {
	case Reduce:
		k.reduceWhole(b, a.Dst.Bytes(), mine, a.Root)
	case Scan, Exscan:
		k.scanOnBoard(b, a.Dst.Bytes(), mine, a.Kind == Exscan)
	case Bcast:
		k.bcastRound(b, mine, a.Root)
	case Scatter:
		k.scatterBrief(b, mine, a.Src.Bytes(), a.Root)
	case Gather:
		k.gatherBrief(b, a.Dst.Bytes(), mine, a.Root)
	default:
		k.gatherBrief(b, a.Dst.Bytes(), mine, everybody)
	}
}

// briefVaried is brief for a gatherv or a scatterv whose blocks at this rank fit in slots of
// the given size. The root's list of blocks has the signature of other.
func (k *Call) briefVaried(b *board, a *Args, mine, other *datatype.Buffer, list []datatype.Buffer, slot int) bool {
	isRoot, all := a.Root == b.me, blocks{list: list}
	if a.Room != nil || a.Typed || uint(a.Root) >= uint(b.size) || !fitsSized(mine.Size, slot) ||
		isRoot && (len(list) != b.size || list[b.me].Size != mine.Size || other.Signature != mine.Signature) {
		return false
	}
	for rank := 0; isRoot && rank < b.size; rank++ {
		if !fitsSized(list[rank].Size, slot) {
			return false
		}
	}
	if isRoot && !plainlyApart(&all, b.size, []datatype.Buffer{*mine}) {
		return false
	}
	k.print = newFingerprint(a.Kind, op.UserDefined, a.Root, 0, mine.Signature).after(k.c.history)
	if k.remember(); a.Kind == Gatherv {
		if k.gathervOnBoard(b, &all, *mine, a.Root); isRoot {
			copyBlock(list[b.me], *mine)
		}
	} else if k.scattervOnBoard(b, *mine, &all, a.Root); isRoot {
		copyBlock(*mine, list[b.me])
	}
	return true
}

func (k *Call) gatherBrief(b *board, dst, mine []byte, root int) {
	if copy(k.outbox(b, len(mine)), mine); k.postAndCollect(b, root) {
		copy(dst[b.me*len(mine):], mine) // not from the note, whose cache line a reader may have taken
		for distance := 1; distance < b.size; distance++ {
			rank := b.wrap(b.me + distance)
			copy(dst[rank*len(mine):][:len(mine)], b.inbox(rank))
		}
	}
}

func (k *Call) scatterBrief(b *board, mine, src []byte, root int) {
	if k.hear(b, src, b.size*len(mine), root) {
		copy(mine, b.inbox(root)[b.me*len(mine):])
	}
}
