package coll

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
)

// An inter runs the collectives of an intercommunicator. Each group works within itself as
// usual, and its rank 0 carries the data across. The groups' lengths may differ, so a step
// within a group has its own in the fingerprint, and a step across has none.
type inter struct {
	*level // the local group
	remote *level
}

// regular runs a collective whose blocks have one size, other than a barrier.
func (x inter) regular(kind Kind, dst, src []byte, root int) {
	x.SetLength(0)
	leader := x.remote.Start
	switch {
	case kind == Alltoall:
		in := algo.Equal(dst, x.remote.Size)
		out := algo.Equal(src, x.remote.Size)
		x.remote.AlltoallPairwise(&in, &out, &x.Ranks)
	case !kind.has(rooted):
		x.spread(kind, dst, x.collect(kind, src), leader, leader)
	case root == ch4.ProcNull:
	case root == Root && kind.has(toRoot):
		x.Recv(dst, leader)
	case root == Root:
		x.Send(src, leader)
	case kind.has(toRoot):
		all := x.collect(kind, src)
		if x.Me == 0 {
			x.Send(all, leader+root)
		}
	default:
		x.spread(kind, dst, nil, ch4.ProcNull, leader+root)
	}
}

// collect returns, at rank 0, what this group has for the other.
func (x inter) collect(kind Kind, src []byte) (all []byte) {
	x.SetLength(len(src))
	if kind.has(reduces) {
		all = x.TempIf(x.Me == 0, len(src))
		x.reduce(all, src, 0)
	} else {
		all = x.TempIf(x.Me == 0, x.Size*len(src))
		x.gather(all, src, 0)
	}
	x.SetLength(0)
	return all
}

// spread has rank 0 exchange out for what the other group has for this one, and hands that out.
func (x inter) spread(kind Kind, dst, out []byte, to, from int) {
	in := dst
	scattered := kind == Scatter || kind == ReduceScatter
	if x.Me == 0 {
		if scattered {
			in = x.Temp(x.Size * len(dst))
		}
		x.Exchange(out, to, in, from)
	}
	x.SetLength(len(dst))
	if scattered {
		x.scatter(dst, in, 0)
	} else {
		x.bcast(dst, 0)
	}
}

// reduceScatterv takes the sizes of this group's results from the blocks of src.
func (x inter) reduceScatterv(dst []byte, src algo.Blocks) {
	out := x.collect(ReduceScatter, src.Data)
	if x.Me == 0 {
		src.Data = x.Temp(len(out))
		x.Exchange(out, x.remote.Start, src.Data, x.remote.Start)
	}
	x.ScatterLinear(dst, &src, 0)
}

// allgatherv has each group's rank 0 gather the other group's blocks.
func (x inter) allgatherv(dst *algo.Blocks, mine datatype.Buffer) {
	all := x.Contiguous(dst, x.remote.Size)
	x.SetLength(0)
	x.Isend(mine, x.remote.Start)
	for rank := 0; x.Me == 0 && rank < x.remote.Size; rank++ {
		x.Irecv(all.Buffer(rank), x.remote.Member(rank))
	}
	x.Wait()
	x.SetLength(dst.Digest(x.remote.Size))
	x.bcast(all.Data, 0)
	x.Distribute(dst, &all)
}
