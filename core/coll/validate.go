package coll

import (
	"cmp"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// A role is what a collective's arguments mean at this rank.
type role struct {
	dsts, srcs int // how many blocks it receives and gives; 0 if that side is ignored
	length     int // of a block, if all ranks must agree on it
}

// validate checks what one rank can, and clears the arguments that it ignores.
func (c *Comm) validate(a *Args) (r role, err error) {
	if a.Err != nil || a.Kind == Barrier {
		return r, a.Err
	}
	if r, err = c.roleIn(a); err != nil {
		return r, err
	}
	if r.dsts == 0 {
		a.Dst.Size, a.Dst.Layout, a.Dsts = 0, nil, nil
	}
	if r.srcs == 0 {
		a.Src.Size, a.Src.Layout, a.Srcs = 0, nil, nil
	}
	if a.Kind.has(reduces) && (a.Op == nil || a.Op.Size == 0 && a.Src.Size > 0) {
		return r, fault.Arg.Errorf("the reduction has no operation")
	}
	if a.Kind.has(varied) {
		return r, c.validateLists(a, r)
	}
	in, out := a.Dst.Size, a.Src.Size
	if r.dsts > 1 {
		in, err = blockSize("dst", a.Dst, r.dsts)
	}
	if r.srcs > 1 && err == nil {
		out, err = blockSize("src", a.Src, r.srcs)
	}
	// Blocks that come from another group, or from neighbours, need not be like this rank's own.
	alike := !a.Kind.has(neighborly) && (!c.IsInter() || a.Kind == Allreduce || a.Kind == ReduceScatter)
	switch {
	case err != nil:
		return r, err
	case alike && in != out && r.dsts > 0 && r.srcs > 0:
		return r, fault.Count.Errorf("dst has room for %s, but %s would arrive", amount(a.Dst.Size, a.Dst), amount(out*r.dsts, a.Dst))
	case !a.Kind.has(neighborly):
		r.length = max(in, out)
	}
	if overlap(a.Dst, a.Src) && !c.inPlace(a, r.length) {
		return r, errOverlap
	}
	return r, nil
}

func (c *Comm) roleIn(a *Args) (role, error) {
	kind, peers := a.Kind, c.Remote().Size
	r := role{dsts: 1, srcs: 1}
	if kind.has(dstEach) {
		r.dsts = peers
	}
	if kind == ReduceScatter {
		r.srcs = c.Local().Size
	} else if kind.has(srcEach) {
		r.srcs = peers
	}
	switch inter := c.IsInter(); {
	case kind.has(neighborly):
		if err := a.Neighbors.validate(c); err != nil {
			return r, err
		}
		if r.dsts = len(a.Neighbors.Sources); kind.has(srcEach) {
			r.srcs = len(a.Neighbors.Dests)
		}
	case kind.has(prefix) && inter:
		return r, fault.Arg.Errorf("an intercommunicator has no %v", kind)
	case kind == Exscan && c.Rank() == 0:
		r.dsts = 0
	case !kind.has(rooted):
	case inter && a.Root == ch4.ProcNull:
		return role{}, nil
	case inter && a.Root == Root && kind.has(toRoot):
		r.srcs = 0
	case inter && a.Root == Root, !inter && a.Root == c.Rank() && kind == Bcast:
		r.dsts = 0
	case uint(a.Root) >= uint(peers):
		return r, fault.Rank.Errorf("root %d is not between 0 and %d", a.Root, peers-1)
	case !inter && a.Root == c.Rank():
	case kind.has(toRoot):
		r.dsts = 0
	default:
		r.srcs = 0
	}
	return r, nil
}

func blockSize(name string, b datatype.Buffer, blocks int) (int, error) {
	size := b.Size / blocks
	if size*blocks != b.Size || size%b.Signature.Size() != 0 {
		return 0, fault.Count.Errorf("%s has %s, which is not %d equal blocks", name, amount(b.Size, b), blocks)
	}
	return size, nil
}

func (c *Comm) validateLists(a *Args, r role) error {
	switch kind := a.Kind; {
	case kind == ReduceScatterv:
		if a.Sizes != nil && (len(a.Sizes) != c.Local().Size || slices.Min(a.Sizes) < 0 || a.Sizes[c.Rank()] != a.Dst.Size) {
			return fault.Count.Errorf("the sizes of the results do not fit the %d ranks and this one's dst", c.Local().Size)
		}
	case kind.has(dstEach) && a.Room == nil && len(a.Dsts) != r.dsts:
		return fault.Count.Errorf("dst has %d blocks, where %d are needed", len(a.Dsts), r.dsts)
	case kind.has(srcEach) && len(a.Srcs) != r.srcs:
		return fault.Count.Errorf("src has %d blocks, where %d are needed", len(a.Srcs), r.srcs)
	}
	return nil
}

var errOverlap = fault.Arg.Errorf("dst and src overlap, other than in place")

func overlap(a, b datatype.Buffer) bool {
	x, y := uintptr(a.Base), uintptr(b.Base)
	return x < y+uintptr(b.Size) && y < x+uintptr(a.Size) && a.Size > 0 && b.Size > 0 && a.Layout == nil && b.Layout == nil
}

// inPlace reports whether two buffers that overlap do so as they may, given the offset of
// this rank's block as a multiple of size.
func (c *Comm) inPlace(a *Args, size int) bool {
	shift, own := int(uintptr(a.Src.Base)-uintptr(a.Dst.Base)), c.Rank()*size
	switch {
	case c.IsInter() || a.Kind.has(neighborly):
		return false
	case a.Kind == Gather || a.Kind == Allgather:
		return shift == own
	case a.Kind == Scatter:
		return shift == -own
	}
	return shift == 0 || a.Kind == ReduceScatter && shift == -own
}

// validateBlocks checks the n blocks that a v form receives against what it gives. A side
// with one buffer comes as a list of one.
func (k *Call) validateBlocks(a *Args, dst *blocks, n int, srcs []datatype.Buffer) error {
	me, own := k.c.Rank(), !k.c.IsInter() && !a.Kind.has(neighborly) && n > 0 && len(srcs) > 0
	ownDst, ownSrc := min(me, n-1), min(me, len(srcs)-1)
	if own && dst.buffer(ownDst).Size != srcs[ownSrc].Size {
		return fault.Count.Errorf("this rank gives itself %s, but has room for %s", amount(srcs[ownSrc].Size, a.Src), amount(dst.buffer(ownDst).Size, a.Dst))
	}
	if own && a.Typed {
		if in, out := dst.buffer(ownDst), srcs[ownSrc]; out.Size > 0 && !out.Signature.Matches(in.Signature) {
			return fault.Mismatch.Errorf("this rank gives itself %v, but expects %v", out.Signature, in.Signature)
		}
	}
	if plainlyApart(dst, n, srcs) {
		return nil
	}
	defer k.release(k.mark())
	starts, ends := k.tempInts(n)[:0], k.tempInts(n)[:0]
	for i := range n {
		if b := dst.buffer(i); b.Size > 0 && b.Layout == nil {
			starts, ends = append(starts, int(uintptr(b.Base))), append(ends, int(uintptr(b.Base))+b.Size)
		}
	}
	slices.Sort(starts)
	slices.Sort(ends)
	for i := 1; i < len(starts) && !a.MayOverlap; i++ {
		if starts[i] < ends[i-1] {
			return fault.Arg.Errorf("two blocks of dst overlap")
		}
	}
	for i, b := range srcs {
		first, _ := slices.BinarySearch(ends, int(uintptr(b.Base))+1)
		if b.Size == 0 || b.Layout != nil || first == len(starts) || starts[first] >= int(uintptr(b.Base))+b.Size {
			continue
		}
		twin := ownDst
		if a.Kind == Alltoallv {
			twin = i
		} else if i != ownSrc {
			return errOverlap
		}
		if !own || dst.buffer(twin).Base != b.Base || dst.buffer(twin).Size != b.Size {
			return errOverlap
		}
	}
	return nil
}

// plainlyApart reports whether n blocks are in order, as most are, with no source among them.
func plainlyApart(dst *blocks, n int, srcs []datatype.Buffer) bool {
	var start, end uintptr
	for i := range n {
		if b := dst.buffer(i); b.Size > 0 && b.Layout == nil {
			if uintptr(b.Base) < end {
				return false
			}
			start, end = cmp.Or(start, uintptr(b.Base)), uintptr(b.Base)+uintptr(b.Size)
		}
	}
	for _, b := range srcs {
		if uintptr(b.Base) < end && start < uintptr(b.Base)+uintptr(b.Size) {
			return false
		}
	}
	return true
}
