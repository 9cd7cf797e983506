package coll

import (
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
)

// On an intercommunicator a group works within itself as usual, and its rank 0 carries the
// data across. The groups' lengths may differ, so each of those steps sets its own.

func (k *Call) others() team {
	t := k.c.spanTeam(k.c.Remote())
	t.me = nobody
	return t
}

// inter runs a collective of the given kind whose blocks have one size.
func (k *Call) inter(kind Kind, dst, src []byte, root int) {
	t, others := &k.c.group, k.others()
	switch {
	case kind == Barrier:
		all := k.c.everyone()
		k.barrier(&all)
	case kind == Alltoall:
		k.setLength(0)
		k.exchange(&others, &blocks{pieces: equalPieces(dst, others.size)}, &blocks{pieces: equalPieces(src, others.size)})
	case !kind.has(rooted):
		k.spreadAcross(kind, dst, k.collectAcross(kind, src), others.member(0), others.member(0))
	case root == ch4.ProcNull:
	case root == Root && kind.has(toRoot):
		k.setLength(0)
		k.recv(dst, others.member(0))
	case root == Root:
		k.setLength(0)
		k.send(src, others.member(0))
	case kind.has(toRoot):
		if all := k.collectAcross(kind, src); t.me == 0 {
			k.setLength(0)
			k.send(all, others.member(root))
		}
	default:
		k.spreadAcross(kind, dst, nil, ch4.ProcNull, others.member(root))
	}
}

// collectAcross returns, at rank 0, what this group has for the other.
func (k *Call) collectAcross(kind Kind, src []byte) (all []byte) {
	t, size := &k.c.group, len(src)
	if !kind.has(reduces) {
		size *= t.size
	}
	if t.me == 0 {
		all = k.temp(size)
	}
	if k.setLength(len(src)); kind.has(reduces) {
		k.reduce(t, all, src, 0)
	} else {
		k.gather(t, all, src, 0)
	}
	return all
}

// spreadAcross has rank 0 trade out for what the other group has for this one, and hands that out.
func (k *Call) spreadAcross(kind Kind, dst, out []byte, to, from int) {
	t, in := &k.c.group, dst
	dealt := kind == Scatter || kind == ReduceScatter
	if t.me == 0 {
		if dealt {
			in = k.temp(t.size * len(dst))
		}
		k.setLength(0)
		k.sendrecv(out, to, in, from)
	}
	if k.setLength(len(dst)); dealt {
		k.scatter(t, dst, in, 0)
	} else {
		k.bcast(t, dst, 0)
	}
}

// interReduceScatterv takes the sizes of this group's results from the pieces of src.
func (k *Call) interReduceScatterv(dst []byte, src pieces) {
	t, others := &k.c.group, k.others()
	out, in := k.collectAcross(ReduceScatter, src.data), blocks{pieces: src}
	if k.setLength(0); t.me == 0 {
		in.data = k.temp(len(out))
		k.sendrecv(out, others.member(0), in.data, others.member(0))
	}
	k.scatterv(t, datatype.Bytes(dst), &in, 0)
}

// interAllgatherv has each group's rank 0 gather the other group's blocks.
func (k *Call) interAllgatherv(dst *blocks, mine datatype.Buffer) {
	t, others := &k.c.group, k.others()
	all := k.contiguous(dst, others.size)
	k.setLength(0)
	if k.isend(mine, others.member(0)); t.me == 0 {
		k.fromEach(&others, &blocks{pieces: all})
	}
	k.finish()
	k.setLength(dst.summary(others.size))
	k.bcast(t, all.data, 0)
	k.distribute(dst, all)
}
