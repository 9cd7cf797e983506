package coll

import (
	"cmp"

	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/mem"
)

// do runs the collective that a describes. With checks on, sums describes the send buffers of a
// nonblocking collective as they were when it began.
func (o *operation) do(a *Args, sums checksums) error {
	c := o.c
	s := &c.shapes[(uint(a.Kind)+uint(a.Root))%uint(len(c.shapes))]
	bad := c.validate(a, s)
	if bad != nil && !a.KeepUsable || o.Err != nil {
		return bad
	}
	o.Op, o.Fingerprint = a.Op, s.fingerprint.After(c.history)
	if c.wantsCheck && sums == nil {
		sums = c.checksums(a)
	}
	if bad != nil || !c.located || c.comparing || c.local.buffer == nil {
		if err := o.prepare(a, bad); err != nil {
			return err
		}
	}
	if s.inHistory {
		c.history = s.fingerprint.History()
	}
	switch {
	case a.Kind.has(varied):
		if err := o.doVaried(a, s.Role); err != nil {
			o.refuse(a, err)
		}
	case a.Dst.Layout == nil && a.Src.Layout == nil:
		o.doRegular(a.Kind, a.Dst.Bytes(), a.Src.Bytes(), a)
	default:
		dst := o.Pack(a.Dst) // some of it may be left alone
		o.doRegular(a.Kind, dst, o.Pack(a.Src), a)
		o.Unpack(a.Dst, dst)
	}
	if sums != nil && o.Err == nil {
		return sums.verify()
	}
	return o.Err
}

// prepare takes the setup steps that are due, and then refuses a bad argument. The steps need
// all ranks, even one that is about to skip the collective.
func (o *operation) prepare(a *Args, bad error) error {
	if bad != nil {
		o.Fingerprint = algo.Skipped
	}
	if !o.c.located {
		o.setup(0, o.c.locate)
	}
	if o.c.comparing {
		if err := o.compare(); err != nil {
			return cmp.Or(Agreed(bad), err)
		}
	}
	o.countForBuffer()
	if bad != nil {
		o.refuse(a, bad)
	}
	return bad
}

// setup runs a step that prepares for the collective proper, and whose ranks must agree on detail.
func (o *operation) setup(detail int, step func()) {
	proper := o.Fingerprint
	o.setInternal(detail)
	o.inSetup = true
	step()
	o.Fingerprint, o.inSetup = proper, false
}

// countForBuffer gets a shared collective buffer, if this is the collective at which that is due.
func (o *operation) countForBuffer() {
	if l := o.c.local.onThisHost(); l.buffer == nil && l.wantsBuffer() {
		o.setup(0, l.addBuffer)
	}
}

// locate finds out where the members are, and whether all want checks. It comes before the
// first reduction, whose bits depend on it.
func (c *Comm) locate() {
	c.located = true
	if c.local.oneHost {
		return
	}
	const wantsCheck, isolated = 1, 2
	all := c.everyone()
	ids := make([]uint64, all.Size)
	ids[all.Me] = c.Device().Host() &^ (wantsCheck | isolated)
	if !c.Device().SharesMemory() {
		ids[all.Me] = uint64(c.Me())<<2 | isolated
	}
	if c.wantsCheck {
		ids[all.Me] |= wantsCheck
	}
	all.AllgatherBruck(new(algo.Equal(mem.Cast[byte](ids), all.Size)))
	for member, id := range ids {
		ids[member], c.checking = id&^wantsCheck, c.checking && id&wantsCheck != 0
	}
	if all.Err == nil {
		c.local.setHosts(ids[c.local.Start:][:c.local.Size])
	}
}

// doRegular runs a collective whose blocks have one size. It takes the rest from a.
func (o *operation) doRegular(kind Kind, dst, src []byte, a *Args) {
	l := &o.c.local
	if o.c.IsInter() {
		o.c.inter().regular(kind, dst, src, a.Root)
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
		in, out := algo.Equal(dst, len(a.Neighbors.Sources)), algo.Equal(src, len(a.Neighbors.Dests))
		if kind == NeighborAllgather {
			o.single[1], out.List = datatype.Bytes(src), o.single[1:]
			defer clear(out.List)
		}
		o.doNeighbors(kind, &in, &out, a.Neighbors)
	}
}

func (o *operation) doNeighbors(kind Kind, dst, src *algo.Blocks, n *Neighbors) {
	sources := algo.Ranks{Size: len(n.Sources), Me: algo.None, Members: n.Sources}
	dests := algo.Ranks{Size: len(n.Dests), Me: algo.None, Members: n.Dests}
	o.c.local.sparse(kind, dst, src, &sources, &dests, n.Cartesian)
}
