package coll

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// The v forms, in which each rank has a length of its own that the others may have to learn.

// doVaried returns a bad argument that it finds. Other failures go to o.Err.
func (o *operation) doVaried(a *Args, r Role) (err error) {
	if a.Kind == ReduceScatterv {
		return o.doReduceScatterv(a)
	}
	c, dst, src := o.c, algo.Blocks{List: a.Dsts}, algo.Blocks{List: a.Srcs}
	defer clear(o.single[:])
	if !a.Kind.has(dstEach) {
		o.single[0], dst.List = a.Dst, o.single[:1]
	}
	if !a.Kind.has(srcEach) {
		o.single[1], src.List = a.Src, o.single[1:1+r.Srcs]
	}
	if a.Room != nil {
		if err := o.learn(a, r, &dst, &src); err != nil {
			return err
		}
	}
	if err := c.validateBlocks(a, &dst, r.Dsts, src.List); err != nil {
		return err
	}
	o.Typed = a.Typed
	switch inter := c.IsInter(); {
	case a.Kind.has(rooted):
		o.doRooted(a, r, &dst, &src)
	case a.Kind.has(neighbor):
		o.doNeighbors(a.Kind, &dst, &src, a.Neighbors)
	case a.Kind == Allgatherv && inter:
		c.inter().allgatherv(&dst, a.Src)
	case a.Kind == Allgatherv:
		o.SetLength(dst.Digest(c.local.Size))
		c.local.allgather(&dst, o.Pack(a.Src))
	case inter:
		new(c.inter().remote).AlltoallPairwise(&dst, &src, &c.local.Ranks)
	default:
		c.local.alltoallv(&dst, &src)
	}
	return nil
}

// doRooted runs a gatherv or a scatterv.
func (o *operation) doRooted(a *Args, r Role, dst, src *algo.Blocks) {
	l, remote := &o.c.local, o.c.Remote()
	isRoot, peers := a.Root == l.Me, algo.Ranks{Size: 1, Me: algo.None, Start: remote.Start + a.Root}
	if o.c.IsInter() { // then the blocks go between the groups, past any shared memory
		isRoot, l = a.Root == Root, new(o.c.newLevel(algo.Ranks{Size: remote.Size, Me: algo.None, Start: remote.Start}))
	}
	if isRoot {
		peers = l.Ranks
	}
	switch {
	case a.Root == ch4.ProcNull:
	case isRoot == (a.Kind == Gatherv):
		l.sparse(a.Kind, dst, src, &peers, &algo.Ranks{}, false)
	default:
		l.sparse(a.Kind, dst, src, &algo.Ranks{}, &peers, false)
	}
	if r.Dsts > 0 && r.Srcs > 0 {
		algo.Copy(dst.Buffer(min(l.Me, r.Dsts-1)), src.Buffer(l.Me))
	}
}

// learn has the senders tell the sizes of their blocks, and makes room for them in dst.
func (o *operation) learn(a *Args, r Role, dst, src *algo.Blocks) (err error) {
	out, in := o.TempInts(len(src.List)), o.TempInts(r.Dsts)
	clear(in)
	for i, b := range src.List {
		out[i] = b.Size
	}
	proper, single := o.Fingerprint, o.single
	o.SetLength(learning)
	o.doRegular(a.Kind-1, mem.Cast[byte](in), mem.Cast[byte](out), a)
	o.Fingerprint, o.single = proper, single
	*dst, src.Delivered = algo.Blocks{Delivered: 1}, 1
	if o.Err != nil || r.Dsts == 0 && !a.Kind.has(neighbor) {
		return o.Err
	}
	if dst.Offsets, err = o.offsetsOf(in); err == nil {
		dst.Data, err = a.Room.Make(dst.Offsets)
	}
	return err
}

// offsetsOf takes sizes that may have come from other ranks.
func (o *operation) offsetsOf(sizes []int) ([]int, error) {
	const addressable = 1 << 47
	offsets := o.Offsets(len(sizes), func(i int) int { return sizes[i] })
	for i, size := range sizes {
		if uint(size) >= addressable || offsets[i+1] >= addressable {
			return nil, fault.Count.Errorf("the block of rank %d, of %d bytes, takes the total past what memory can hold",
				i, size)
		}
	}
	return offsets, nil
}

func (o *operation) doReduceScatterv(a *Args) error {
	// The ranks always tell each other their sizes, as one that knows them all, in C, cannot tell
	// whether another does not, in Go. The digest below shows whether they agree.
	l := &o.c.local
	sizes := o.TempInts(l.Size)
	sizes[l.Me] = a.Dst.Size
	o.SetLength(learning)
	l.allgatherInPlace(mem.Cast[byte](sizes))
	if o.Err != nil {
		return nil
	}
	copy(sizes, a.Sizes)
	offsets, err := o.offsetsOf(sizes)
	if err == nil {
		err = o.c.validateSlices(a, offsets)
	}
	if err != nil {
		return err
	}
	dst, src := o.Pack(a.Dst), algo.Blocks{Data: o.Pack(a.Src), Offsets: offsets}
	o.SetLength(src.Digest(l.Size))
	if o.c.IsInter() {
		o.c.inter().reduceScatterv(dst, src)
	} else {
		l.reduceScatter(dst, &src)
	}
	o.Unpack(a.Dst, dst)
	return nil
}
