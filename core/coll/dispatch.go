package coll

import (
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

func (o *operation) shapeOf(a *Args) *shape {
	return &o.shapes[(uint(a.Kind)+uint(a.Root))%uint(len(o.shapes))]
}

// adopt gives the collective its operation and its fingerprint.
func (o *operation) adopt(a *Args, s *shape) {
	o.Op = a.Op
	o.Fingerprint = s.fingerprint.After(o.history)
}

// remember leaves a history for the next collective. A persistent one has none, as all that goes
// under its one tag must look alike.
func (o *operation) remember(s *shape) {
	if s.history != 0 && !o.Persistent {
		o.history = s.history
	}
}

// do runs the collective that a describes.
func (o *operation) do(a *Args) error {
	s := o.shapeOf(a)
	bad := a.validate(o.Comm, s)
	if bad != nil && !a.KeepUsable || o.Err != nil {
		return bad
	}
	o.adopt(a, s)
	if bad != nil || !o.ready {
		if err := o.prepare(a, bad); err != nil {
			return err
		}
	}
	o.remember(s)
	switch {
	case a.Kind == Barrier:
		o.all.barrier()
	case !s.varied && a.Dst.Layout == nil && a.Src.Layout == nil:
		o.doRegular(a.Kind, a.Dst.Bytes(), a.Src.Bytes(), a)
	case a.Kind == ReduceScatterv:
		o.refuseIfBad(a, o.doReduceScatterv(a))
	case s.varied:
		o.refuseIfBad(a, o.doVaried(a, s.Role))
	default:
		dst := o.Pack(a.Dst) // some of it may be left alone
		o.doRegular(a.Kind, dst, o.Pack(a.Src), a)
		o.Unpack(a.Dst, dst)
	}
	return o.Err
}

// doRegular runs a collective whose blocks have one size. It takes the rest from a.
func (o *operation) doRegular(kind Kind, dst, src []byte, a *Args) {
	l := &o.local
	if o.remote != l {
		inter{l, o.remote}.regular(kind, dst, src, a.Root)
		return
	}
	switch kind {
	case Barrier:
		l.barrier()
	case Bcast:
		if a.Root == l.Me {
			dst = src
		}
		l.bcast(dst, a.Root)
	case Reduce:
		l.reduce(dst, src, a.Root)
	case Allreduce:
		l.reduce(dst, src, algo.All)
	case ReduceScatter:
		l.reduceScatter(dst, &algo.Blocks{Data: src, Each: len(dst)})
	case Scan, Exscan:
		l.scan(dst, src, kind == Exscan)
	case Gather:
		l.gather(dst, src, a.Root)
	case Scatter:
		l.scatter(dst, src, a.Root)
	case Allgather:
		l.allgather(&algo.Blocks{Data: dst, Each: len(src)}, src)
	case Alltoall:
		l.alltoall(dst, src)
	default:
		in := algo.Equal(dst, len(a.Neighbors.Sources))
		out := algo.Blocks{One: datatype.Bytes(src)}
		if kind == NeighborAlltoall {
			out = algo.Equal(src, len(a.Neighbors.Dests))
		}
		o.doNeighbors(kind, &in, &out, a.Neighbors)
	}
}

func (o *operation) doNeighbors(kind Kind, dst, src *algo.Blocks, n *Neighbors) {
	sources := algo.Ranks{Size: len(n.Sources), Me: algo.None, Members: n.Sources}
	dests := algo.Ranks{Size: len(n.Dests), Me: algo.None, Members: n.Dests}
	o.local.sparse(kind, dst, src, &sources, &dests, n.Cartesian)
}

// doVaried runs a v form, in which each rank has a length of its own that the others may have to
// learn. It returns a bad argument that it finds. Other failures go to o.Err.
func (o *operation) doVaried(a *Args, r Role) error {
	dst := algo.Blocks{One: a.Dst, List: a.Dsts}
	src := algo.Blocks{One: a.Src, List: a.Srcs}
	if a.Room != nil {
		if err := o.learn(a, r, &dst, &src); err != nil {
			return err
		}
	}
	if r.Dsts+r.Srcs > 1 {
		if err := a.validateBlocks(&o.State, r, &dst, &src); err != nil {
			return err
		}
	}
	o.Typed = a.Typed
	switch l := &o.local; {
	case a.Kind.has(rooted):
		o.doRooted(a, &dst, &src)
	case a.Kind.has(neighbor):
		o.doNeighbors(a.Kind, &dst, &src, a.Neighbors)
	case a.Kind == Allgatherv && o.remote != l:
		inter{l, o.remote}.allgatherv(&dst, a.Src)
	case a.Kind == Allgatherv:
		o.SetLength(dst.Digest(l.Size))
		l.allgather(&dst, o.Pack(a.Src))
	case o.remote != l:
		o.remote.AlltoallPairwise(&dst, &src, &l.Ranks)
	default:
		l.alltoallv(&dst, &src)
	}
	return nil
}

var nobody = algo.Ranks{Me: algo.None}

// doRooted runs a gatherv or a scatterv.
func (o *operation) doRooted(a *Args, dst, src *algo.Blocks) {
	l := o.remote
	isRoot := a.Root == l.Me || a.Root == Root
	peers := &l.Ranks
	if !isRoot {
		peers = &algo.Ranks{Size: 1, Me: algo.None, Start: l.Start + a.Root}
	}
	switch {
	case a.Root == ch4.ProcNull:
	case isRoot == (a.Kind == Gatherv):
		l.sparse(a.Kind, dst, src, peers, &nobody, false)
	default:
		l.sparse(a.Kind, dst, src, &nobody, peers, false)
	}
}

// learn has the senders tell the sizes of their blocks, and makes room for them in dst.
func (o *operation) learn(a *Args, r Role, dst, src *algo.Blocks) (err error) {
	out, in := o.TempInts(r.Srcs), o.TempInts(r.Dsts)
	clear(in)
	for i := range out {
		out[i] = src.Buffer(i).Size
	}
	proper := o.Fingerprint
	o.SetLength(learning)
	o.doRegular(a.Kind-1, mem.Cast[byte](in), mem.Cast[byte](out), a)
	o.Fingerprint = proper
	*dst = algo.Blocks{Delivered: 1}
	src.Delivered = 1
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
			return nil, fault.Count.Errorf(
				"the block of rank %d, of %d bytes, takes the total past what memory can hold", i, size)
		}
	}
	return offsets, nil
}

// exchangeSizes returns the size of each rank's result in a ReduceScatterv, or nil if that fails.
// It also finds out whether all ranks knew them already, as those in C do and those in Go do not.
func (o *operation) exchangeSizes(a *Args) []int {
	l := &o.local
	sizes := o.TempInts(l.Size)
	sizes[l.Me] = a.Dst.Size
	if a.Sizes == nil {
		sizes[l.Me] = ^a.Dst.Size
	}
	o.SetLength(learning)
	l.allgatherInPlace(mem.Cast[byte](sizes))
	allKnew := slices.Min(sizes) >= 0
	for i, size := range sizes {
		sizes[i] = max(size, ^size)
	}
	if a.Sizes != nil && !slices.Equal(sizes, a.Sizes) {
		o.Fail(fault.Mismatch.Errorf("rank %d passes other counts than the ranks that receive", l.Me))
	}
	if o.Err != nil {
		return nil
	}
	o.knowSizes = allKnew && o.remote == l
	return sizes
}

// doReduceScatterv is like doVaried. A rank that knows all sizes takes part in exchanging them
// until it has seen that the others know them too. It checks its arguments before that, so that
// the exchange succeeds for all such ranks or for none.
func (o *operation) doReduceScatterv(a *Args) error {
	sizes := a.Sizes
	if sizes == nil {
		if sizes = o.exchangeSizes(a); sizes == nil {
			return nil
		}
	}
	offsets, err := o.offsetsOf(sizes)
	if err == nil {
		err = a.validateSlices(o.Comm, offsets)
	}
	if err != nil {
		return err
	}
	l := &o.local
	dst := o.Pack(a.Dst)
	src := algo.Blocks{Data: o.Pack(a.Src), Offsets: offsets}
	length := a.Src.Size
	if o.knowSizes {
		length = src.Digest(l.Size) // which shows whether the ranks agree on them
	} else if a.Sizes != nil && o.exchangeSizes(a) == nil {
		return nil
	}
	o.SetLength(length)
	if o.remote != l {
		inter{l, o.remote}.reduceScatterv(dst, src)
	} else {
		l.reduceScatter(dst, &src)
	}
	o.Unpack(a.Dst, dst)
	return nil
}
