package coll

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/op"
)

// All checks of a collective's arguments that one rank can make are here. The front ends only
// turn their own types into buffers.

// A Role says how many blocks a rank receives and sends in a collective. A side with none is ignored.
type Role struct{ Dsts, Srcs int }

// A shape is the arguments of a collective without their addresses, and what follows from them.
type shape struct {
	kind             Kind
	root, dst, src   int
	dstType, srcType datatype.Signature
	op               *op.Op

	Role
	length      int              // of a block, if all ranks must agree on it
	fingerprint algo.Fingerprint // without a history
	inHistory   bool             // the next collective will carry a digest of it
}

func (s *shape) describes(a *Args) bool {
	return s.kind == a.Kind && s.root == a.Root && s.dst == a.Dst.Size && s.src == a.Src.Size &&
		s.dstType == a.Dst.Signature && s.srcType == a.Src.Signature && s.op == a.Op && !a.Kind.has(neighbor)
}

// validate checks a, and clears the arguments that this rank ignores. s is the shape of an earlier
// collective, and becomes that of a. Programs repeat their collectives, and deriving it
// each time would slow a short one noticeably. The blocks of a v form are left to
// validateBlocks, as their sizes may have to be learned first.
func (c *Comm) validate(a *Args, s *shape) error {
	if a.Err != nil {
		return a.Err
	}
	if !s.describes(a) {
		if err := c.deriveShape(a, s); err != nil {
			s.kind = internal // which describes no arguments
			return err
		}
	}
	if s.Dsts == 0 {
		a.Dst.Size, a.Dst.Layout, a.Dsts = 0, nil, nil
	}
	if s.Srcs == 0 {
		a.Src.Size, a.Src.Layout, a.Srcs = 0, nil, nil
	}
	switch {
	case a.Kind.has(varied):
		return c.validateLists(a, s.Role)
	case overlap(a.Dst, a.Src) && !c.inPlace(a, s.length):
		return errOverlap
	}
	return nil
}

func (c *Comm) deriveShape(a *Args, s *shape) (err error) {
	*s = shape{kind: a.Kind, root: a.Root, dst: a.Dst.Size, src: a.Src.Size, op: a.Op}
	s.dstType, s.srcType = a.Dst.Signature, a.Src.Signature
	if s.Role, err = c.Role(a); err != nil {
		return err
	}
	if a.Kind.has(reduces) && (a.Op == nil || a.Op.Size == 0 && a.Src.Size > 0 && s.Srcs > 0) {
		return fault.Arg.Errorf("the reduction has no operation")
	}
	if !a.Kind.has(varied) {
		in, badDst := blockSize("dst", a.Dst, s.Dsts)
		out, badSrc := blockSize("src", a.Src, s.Srcs)
		// Blocks that come from another group, or from neighbours, need not be like this rank's own.
		alike := !a.Kind.has(neighbor) && (!c.IsInter() || a.Kind == Allreduce || a.Kind == ReduceScatter)
		switch {
		case badDst != nil || badSrc != nil:
			return cmp.Or(badDst, badSrc)
		case alike && in != out && s.Dsts > 0 && s.Srcs > 0:
			return fault.Count.Errorf("dst has room for %s, but %s would arrive",
				amount(a.Dst.Size, a.Dst), amount(out*s.Dsts, a.Dst))
		case !a.Kind.has(neighbor):
			s.length = max(in, out)
		}
	}
	s.fingerprint = c.fingerprint(a, s.Role, s.length)
	// A persistent collective has no history, as all that goes under its one tag must look alike.
	s.inHistory = !c.IsInter() && !a.Kind.has(neighbor) && !c.persistent
	return nil
}

func (c *Comm) fingerprint(a *Args, r Role, length int) algo.Fingerprint {
	code, root, element := op.UserDefined, 0, a.Src.Signature
	if a.Kind.has(reduces) {
		code = a.Op.Code
	}
	switch {
	case length == 0 && !a.Kind.has(varied|neighbor), r.Srcs > 0 && r.Dsts > 0 && element != a.Dst.Signature:
		element = datatype.Any
	case r.Srcs == 0:
		element = a.Dst.Signature
	}
	if c.IsInter() {
		length = 0
	} else if a.Kind.has(rooted) {
		root = a.Root
	}
	return algo.NewFingerprint(uint8(a.Kind), code, root, length, element)
}

// Role returns this rank's role, which depends on the kind, the root and the neighbours in a.
func (c *Comm) Role(a *Args) (Role, error) {
	kind, peers := a.Kind, c.Remote().Size
	r := Role{1, 1}
	if kind.has(dstEach) {
		r.Dsts = peers
	}
	if kind == ReduceScatter {
		r.Srcs = c.Local().Size
	} else if kind.has(srcEach) {
		r.Srcs = peers
	}
	switch inter := c.IsInter(); {
	case kind.has(neighbor) && (a.Neighbors == nil || inter):
		return r, fault.Arg.Errorf("the communicator has no topology")
	case kind.has(neighbor) && kind.has(srcEach):
		return Role{len(a.Neighbors.Sources), len(a.Neighbors.Dests)}, nil
	case kind.has(neighbor):
		return Role{len(a.Neighbors.Sources), min(len(a.Neighbors.Dests), 1)}, nil
	case kind.has(prefix) && inter:
		return r, fault.Arg.Errorf("an intercommunicator has no %v", kind)
	case kind == Exscan && c.Rank() == 0:
		r.Dsts = 0
	case !kind.has(rooted):
	case inter && a.Root == ch4.ProcNull:
		return Role{}, nil
	case inter && a.Root == Root && kind.has(toRoot):
		r.Srcs = 0
	case inter && a.Root == Root, !inter && a.Root == c.Rank() && kind == Bcast:
		r.Dsts = 0
	case uint(a.Root) >= uint(peers):
		return r, fault.Rank.Errorf("root %d is not between 0 and %d", a.Root, peers-1)
	case !inter && a.Root == c.Rank():
	case kind.has(toRoot):
		r.Dsts = 0
	default:
		r.Srcs = 0
	}
	return r, nil
}

func blockSize(name string, b datatype.Buffer, blocks int) (int, error) {
	if blocks <= 1 {
		return b.Size * blocks, nil
	}
	size := b.Size / blocks
	if size*blocks != b.Size || size%b.Signature.Size() != 0 {
		return 0, fault.Count.Errorf("%s has %s, which is not %d equal blocks", name, amount(b.Size, b), blocks)
	}
	return size, nil
}

func (c *Comm) validateLists(a *Args, r Role) error {
	switch kind := a.Kind; {
	case kind == ReduceScatterv:
		if a.Sizes != nil && (len(a.Sizes) != c.Local().Size || slices.Min(a.Sizes) < 0 || a.Sizes[c.Rank()] != a.Dst.Size) {
			return fault.Count.Errorf("the sizes of the results do not fit the %d ranks and this one's dst", c.Local().Size)
		}
	case kind.has(dstEach) && a.Room == nil && len(a.Dsts) != r.Dsts:
		return fault.Count.Errorf("dst has %d blocks, where %d are needed", len(a.Dsts), r.Dsts)
	case kind.has(srcEach) && len(a.Srcs) != r.Srcs:
		return fault.Count.Errorf("src has %d blocks, where %d are needed", len(a.Srcs), r.Srcs)
	}
	return nil
}

var errOverlap = fault.Arg.Errorf("dst and src overlap, other than in place")

// extent returns the addresses of a contiguous buffer. It returns zeros for any other, which is
// not checked for overlap, and for an empty one.
func extent(b datatype.Buffer) (start, end int) {
	if b.Size == 0 || b.Layout != nil {
		return 0, 0
	}
	start = int(mem.Address(b.Base))
	return start, start + b.Size
}

func overlap(a, b datatype.Buffer) bool {
	aStart, aEnd := extent(a)
	bStart, bEnd := extent(b)
	return aStart < bEnd && bStart < aEnd
}

// inPlace reports whether two buffers that overlap do so as they may, given the offset of
// this rank's block as a multiple of size.
func (c *Comm) inPlace(a *Args, size int) bool {
	shift, own := int(mem.Address(a.Src.Base)-mem.Address(a.Dst.Base)), c.Rank()*size
	switch {
	case c.IsInter() || a.Kind.has(neighbor):
		return false
	case a.Kind == Gather || a.Kind == Allgather:
		return shift == own
	case a.Kind == Scatter:
		return shift == -own
	}
	return shift == 0 || a.Kind == ReduceScatter && shift == -own
}

// validateSlices checks a ReduceScatterv, given where each rank's result lies in the source.
func (c *Comm) validateSlices(a *Args, offsets []int) error {
	if total := offsets[len(offsets)-1]; total != a.Src.Size {
		return fault.Count.Errorf("src has %s, but the ranks' results add up to %s",
			amount(a.Src.Size, a.Src), amount(total, a.Src))
	}
	shift := int(mem.Address(a.Dst.Base) - mem.Address(a.Src.Base))
	if overlap(a.Dst, a.Src) && (c.IsInter() || shift != 0 && shift != offsets[c.Rank()]) {
		return errOverlap
	}
	return nil
}

// validateBlocks checks the n blocks that any other v form receives against those that it sends.
// The caller has the turn.
func (c *Comm) validateBlocks(a *Args, dst *algo.Blocks, n int, srcs []datatype.Buffer) error {
	me, own := c.Rank(), !c.IsInter() && !a.Kind.has(neighbor) && n > 0 && len(srcs) > 0
	ownDst, ownSrc := min(me, n-1), min(me, len(srcs)-1)
	if own {
		switch in, out := dst.Buffer(ownDst), srcs[ownSrc]; {
		case in.Size != out.Size:
			return fault.Count.Errorf("this rank gives itself %s, but has room for %s",
				amount(out.Size, a.Src), amount(in.Size, a.Dst))
		case a.Typed && out.Size > 0 && !out.Signature.Matches(in.Signature):
			return fault.Mismatch.Errorf("this rank gives itself %v, but expects %v", out.Signature, in.Signature)
		}
	}
	if plainlyApart(dst, n, srcs) {
		return nil
	}
	// The blocks overlap each other if, with both lists sorted, one starts before the last has ended.
	starts, ends := c.local.TempInts(n)[:0], c.local.TempInts(n)[:0]
	for i := range n {
		if start, end := extent(dst.Buffer(i)); start < end {
			starts, ends = append(starts, start), append(ends, end)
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
		start, end := extent(b)
		first, _ := slices.BinarySearch(ends, start+1)
		if first == len(starts) || starts[first] >= end {
			continue
		}
		twin := ownDst
		if a.Kind == Alltoallv {
			twin = i
		} else if i != ownSrc {
			return errOverlap
		}
		if !own || dst.Buffer(twin).Base != b.Base || dst.Buffer(twin).Size != b.Size {
			return errOverlap
		}
	}
	return nil
}

// plainlyApart reports whether n blocks are in order, as most are, with no source among them.
func plainlyApart(dst *algo.Blocks, n int, srcs []datatype.Buffer) bool {
	var first, last int
	for i := range n {
		start, end := extent(dst.Buffer(i))
		if start < last && start < end {
			return false
		}
		first, last = cmp.Or(first, start), max(last, end)
	}
	for _, b := range srcs {
		if start, end := extent(b); start < last && first < end {
			return false
		}
	}
	return true
}

// amount words a size in the elements of b.
func amount(size int, b datatype.Buffer) string {
	if b.Signature == datatype.Any {
		return fmt.Sprint(size, " bytes")
	}
	return fmt.Sprint(size/b.Signature.Size(), " elements")
}

// checksums digests the buffers that a collective only reads, if the session asks for checks.
type checksums map[datatype.Buffer]uint64

func (c *Comm) checksums(given *Args) checksums {
	a, sums := *given, checksums{}
	if c.validate(&a, new(shape)) != nil {
		return sums // the collective will say so
	}
	for i, b := range append([]datatype.Buffer{a.Src}, a.Srcs...) {
		inPlace := b.Base == a.Dst.Base && a.Dst.Size > 0 || overlap(a.Dst, b)
		if !inPlace && (i == 0 || i > len(a.Dsts) || a.Dsts[i-1].Base != b.Base) {
			sums[b] = ch4.Checksum(b)
		}
	}
	return sums
}

func (sums checksums) verify() error {
	for b, sum := range sums {
		if ch4.Checksum(b) != sum {
			return fault.Arg.Errorf("the send buffer was changed while the collective was in flight")
		}
	}
	return nil
}
