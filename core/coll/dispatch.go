package coll

import (
	"cmp"
	"context"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/op"
)

// Do runs a blocking collective. It may change a.
func (c *Comm) Do(ctx context.Context, a *Args) error {
	if trace.Wanted(ctx) {
		return c.recordDo(ctx, a)
	}
	return c.run(ctx, a.Kind.String(), func(k *Call) error {
		if k.brief(a) {
			return k.err
		}
		return k.do(a, nil)
	})
}

// do is the general path. With checks on, sealed describes the send buffers of a nonblocking
// collective as they were when it began.
func (k *Call) do(a *Args, sealed *seal) error {
	c := k.c
	r, bad := c.validate(a)
	if bad != nil && !a.KeepUsable || k.err != nil {
		return bad
	}
	// Even a rank that is about to quit takes the next three steps, which need all ranks.
	if !c.surveyed {
		k.survey()
	}
	k.op, k.print = a.Op, absent
	if bad == nil {
		k.print = c.fingerprint(a, r)
	}
	if c.wantsCheck && sealed == nil {
		sealed = c.seal(*a)
	}
	if c.check || c.apart && !c.vetted && !c.IsInter() {
		if err := k.compare(); err != nil {
			return cmp.Or(Agreed(bad), err)
		}
		c.vetted = true
	}
	k.warmUp(&c.group)
	if bad != nil {
		k.refuse(a, bad)
		return bad
	}
	if !c.IsInter() && !a.Kind.has(neighborly) {
		k.remember()
	}
	if a.Kind.has(varied) {
		if err := k.doVaried(a, r); err != nil {
			k.refuse(a, err)
		}
	} else if a.Dst.Layout == nil && a.Src.Layout == nil {
		k.doRegular(a.Kind, a.Dst.Bytes(), a.Src.Bytes(), a)
	} else {
		dst := k.input(a.Dst) // some of it may be left alone
		k.doRegular(a.Kind, dst, k.input(a.Src), a)
		k.deliver(a.Dst, dst)
	}
	if sealed != nil && k.err == nil {
		return sealed.verify()
	}
	return k.err
}

func (c *Comm) fingerprint(a *Args, r role) fingerprint {
	var code op.Code
	if a.Kind.has(reduces) {
		code = a.Op.Code
	}
	root, length, element := 0, r.length, a.Src.Signature
	if c.IsInter() {
		length = 0
	} else if a.Kind.has(rooted) {
		root = a.Root
	}
	switch {
	case r.length == 0 && !a.Kind.has(varied|neighborly), r.srcs > 0 && r.dsts > 0 && element != a.Dst.Signature:
		element = datatype.Any
	case r.srcs == 0:
		element = a.Dst.Signature
	}
	return newFingerprint(a.Kind, code, root, length, element).after(c.history)
}

// doRegular runs a collective whose blocks have one size. It takes the rest from a.
func (k *Call) doRegular(kind Kind, dst, src []byte, a *Args) {
	t := &k.c.group
	if k.c.IsInter() {
		k.inter(kind, dst, src, a.Root)
		return
	}
	switch kind {
	case Barrier:
		k.barrier(t)
	case Bcast:
		if a.Root == t.me {
			dst = src
		}
		k.bcast(t, dst, a.Root)
	case Reduce:
		k.reduce(t, dst, src, a.Root)
	case Allreduce:
		k.reduce(t, dst, src, everybody)
	case ReduceScatter:
		k.reduceScatter(t, dst, equalPieces(src, t.size))
	case Scan, Exscan:
		k.scan(t, dst, src, kind == Exscan)
	case Gather:
		k.gather(t, dst, src, a.Root)
	case Scatter:
		k.scatter(t, dst, src, a.Root)
	case Allgather:
		k.allgather(t, &blocks{pieces: pieces{data: dst, each: len(src)}}, src)
	case Alltoall:
		k.alltoall(t, dst, src)
	case NeighborAllgather:
		k.neighborExchange(a.Neighbors, &blocks{pieces: equalPieces(dst, len(a.Neighbors.Sources))}, nil, datatype.Bytes(src))
	case NeighborAlltoall:
		in, out := equalPieces(dst, len(a.Neighbors.Sources)), equalPieces(src, len(a.Neighbors.Dests))
		k.neighborExchange(a.Neighbors, &blocks{pieces: in}, &blocks{pieces: out}, datatype.Buffer{})
	}
}
