package coll

import (
	"context"
	"fmt"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/ch4/op"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/trace"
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
	r, err := c.validate(a)
	if err != nil {
		return err
	}
	if !c.surveyed {
		k.survey()
	}
	k.op, k.print = a.Op, c.fingerprint(a, r)
	if c.wantsCheck && sealed == nil {
		sealed = c.seal(*a)
	}
	if c.check || c.apart && !c.vetted && !c.IsInter() {
		if err := k.compare(); err != nil {
			return err
		}
		c.vetted = true
	}
	if !c.IsInter() {
		k.remember()
	}
	if a.Kind.has(varied) {
		k.fail(k.doVaried(a, r))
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
