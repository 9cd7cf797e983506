package coll

import (
	"fmt"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// The v forms, in which each rank has a length of its own that the others may have to learn.

// doVaried runs a collective whose blocks each have their own size.
func (k *Call) doVaried(a *Args, r role) (err error) {
	if a.Kind == ReduceScatterv {
		return k.doReduceScatterv(a)
	}
	t, inter := &k.c.group, k.c.IsInter()
	dst, src := blocks{list: a.Dsts}, blocks{list: a.Srcs}
	srcs := a.Srcs
	if !a.Kind.has(srcEach) {
		srcs = []datatype.Buffer{a.Src}[:r.srcs]
	}
	if a.Room != nil {
		if dst, err = k.learn(a, r, srcs); err != nil {
			return err
		}
		dst.settled, src.settled = 1, 1
	} else if !a.Kind.has(dstEach) {
		k.only[0], dst.list = a.Dst, k.only[:]
		defer clear(dst.list)
	}
	if err := k.validateBlocks(a, &dst, r.dsts, srcs); err != nil {
		return err
	}
	k.typed = a.Typed
	peers := t
	if inter {
		peers = new(k.others())
	} else if a.Kind == Scatterv && !fitsSized(0, t.noteShare()) {
		k.announce(t)
	} else if a.Kind.has(rooted) {
		k.settleOnBoard(t, a, &dst, &src)
	}
	switch {
	case inter && a.Kind.has(rooted) && a.Root == ch4.ProcNull:
	case a.Kind == Gatherv:
		k.gatherv(peers, &dst, a.Src, a.Root)
	case a.Kind == Scatterv:
		k.scatterv(peers, dst.buffer(0), &src, a.Root)
	case a.Kind == Allgatherv && inter:
		k.interAllgatherv(&dst, a.Src)
	case a.Kind == Allgatherv:
		k.setLength(dst.summary(t.size))
		k.allgather(t, &dst, k.input(a.Src))
	case a.Kind == Alltoallv && inter:
		k.exchange(peers, &dst, &src)
	case a.Kind == Alltoallv:
		k.alltoallv(t, &dst, &src)
	case a.Kind == NeighborAllgatherv:
		k.neighborExchange(a.Neighbors, &dst, nil, a.Src)
	default:
		k.neighborExchange(a.Neighbors, &dst, &src, datatype.Buffer{})
	}
	return nil
}

// settleOnBoard moves the short blocks of a gatherv or a scatterv, if there is a board.
func (k *Call) settleOnBoard(t *team, a *Args, dst, src *blocks) {
	switch b := k.board(t, noteData, true); {
	case b == nil:
	case a.Kind == Gatherv:
		dst.settled = k.gathervOnBoard(b, dst, a.Src, a.Root)
	default:
		src.settled = k.scattervOnBoard(b, dst.buffer(0), src, a.Root)
	}
}

// learn has the senders tell the sizes of their blocks, and makes room for them.
func (k *Call) learn(a *Args, r role, srcs []datatype.Buffer) (dst blocks, err error) {
	out, in := k.tempInts(len(srcs)), k.tempInts(r.dsts)
	clear(in)
	for i, b := range srcs {
		out[i] = b.Size
	}
	print := k.print
	k.setLength(learning)
	k.doRegular(traits[a.Kind].regular, intBytes(in), intBytes(out), a)
	if k.print = print; k.err != nil || r.dsts == 0 && !a.Kind.has(neighborly) {
		return dst, k.err
	}
	if dst.offsets, err = k.offsetsOf(in); err == nil {
		dst.data, err = a.Room.Make(dst.offsets)
	}
	return dst, err
}

// offsetsOf takes sizes that may have come from other ranks.
func (k *Call) offsetsOf(sizes []int) ([]int, error) {
	const addressable = 1 << 47
	offsets := k.offsets(len(sizes), func(i int) int { return sizes[i] })
	for i, size := range sizes {
		if uint(size) >= addressable || offsets[i+1] >= addressable {
			return nil, fault.Count.Errorf("the block of rank %d, of %d bytes, takes the total past what memory can hold", i, size)
		}
	}
	return offsets, nil
}

func (k *Call) doReduceScatterv(a *Args) error {
	t, sizes := &k.c.group, a.Sizes
	if sizes == nil {
		sizes = k.tempInts(t.size)
		sizes[t.me] = a.Dst.Size
		k.setLength(learning)
		if k.allgatherInPlace(t, intBytes(sizes)); k.err != nil {
			return k.err
		}
	}
	offsets, err := k.offsetsOf(sizes)
	if err != nil {
		return err
	}
	if total := offsets[t.size]; total != a.Src.Size {
		return fault.Count.Errorf("src has %s, but the ranks' results add up to %s", amount(a.Src.Size, a.Src), amount(total, a.Src))
	}
	if shift := int(uintptr(a.Dst.Base) - uintptr(a.Src.Base)); overlap(a.Dst, a.Src) && (k.c.IsInter() || shift != 0 && shift != offsets[t.me]) {
		return errOverlap
	}
	dst, src := k.output(a.Dst), blocks{pieces: pieces{data: k.input(a.Src), offsets: offsets}}
	if k.setLength(src.summary(t.size)); k.c.IsInter() {
		k.interReduceScatterv(dst, src.pieces)
	} else {
		k.reduceScatter(t, dst, src.pieces)
	}
	k.deliver(a.Dst, dst)
	return nil
}

// amount words a size in the elements of b.
func amount(size int, b datatype.Buffer) string {
	if b.Signature == datatype.Any {
		return fmt.Sprint(size, " bytes")
	}
	return fmt.Sprint(size/b.Signature.Size(), " elements")
}
