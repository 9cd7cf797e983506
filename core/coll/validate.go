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
	varied      bool
	length      int              // of a block, if all ranks must agree on it
	fingerprint algo.Fingerprint // without a history
	history     uint8            // for the next collective to carry, or 0 to leave that alone
}

func (s *shape) describes(a *Args) bool {
	return s.kind == a.Kind && s.root == a.Root && s.op == a.Op &&
		s.dst == a.Dst.Size && s.dstType == a.Dst.Signature &&
		s.src == a.Src.Size && s.srcType == a.Src.Signature
}

// validate checks a, and clears the arguments that this rank ignores. s is the shape of an earlier
// collective, and becomes that of a. Programs repeat their collectives, and deriving it
// each time would slow a short one noticeably. The blocks of a v form are left to
// validateBlocks, as their sizes may have to be learned first.
func (a *Args) validate(c *ch4.Comm, s *shape) error {
	if a.Err != nil {
		return a.Err
	}
	if !s.describes(a) {
		err := s.derive(c, a)
		if err != nil || a.Kind.has(neighbor) { // a shape does not hold the neighbours
			s.kind = internal // which describes no arguments
		}
		if err != nil {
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
	case s.varied:
		return a.validateLists(s.Role)
	case overlap(a.Dst, a.Src) && !a.inPlace(c, c.Rank()*s.length):
		return errOverlap
	}
	return nil
}

func (s *shape) derive(c *ch4.Comm, a *Args) (err error) {
	*s = shape{kind: a.Kind, root: a.Root, op: a.Op, varied: a.Kind.has(varied)}
	s.dst, s.dstType = a.Dst.Size, a.Dst.Signature
	s.src, s.srcType = a.Src.Size, a.Src.Signature
	if s.Role, err = a.Role(c); err != nil {
		return err
	}
	code := op.UserDefined
	if a.Kind.has(reduces) {
		if a.Op == nil || a.Op.Size == 0 && s.src > 0 && s.Srcs > 0 {
			return fault.Arg.Errorf("the reduction has no operation")
		}
		code = a.Op.Code
	}
	both := s.Dsts > 0 && s.Srcs > 0
	if !s.varied {
		in, badDst := blockSize("dst", a.Dst, s.Dsts)
		out, badSrc := blockSize("src", a.Src, s.Srcs)
		switch {
		case badDst != nil || badSrc != nil:
			return cmp.Or(badDst, badSrc)
		case a.Kind.has(neighbor): // whose blocks, like another group's, need not be like this rank's own
		case both && in != out && (!c.IsInter() || a.Kind.has(reduces)):
			return fault.Count.Errorf("dst has room for %s, but %s would arrive",
				amount(s.dst, a.Dst), amount(out*s.Dsts, a.Dst))
		default:
			s.length = max(in, out)
		}
	}
	element := s.srcType
	switch {
	case s.length == 0 && !a.Kind.has(varied|neighbor), both && element != s.dstType:
		element = datatype.Any
	case s.Srcs == 0:
		element = s.dstType
	}
	root, length := 0, s.length
	if c.IsInter() {
		length = 0
	} else if a.Kind.has(rooted) {
		root = a.Root
	}
	s.fingerprint = algo.NewFingerprint(uint8(a.Kind), code, root, length, element)
	if !c.IsInter() && !a.Kind.has(neighbor) {
		s.history = s.fingerprint.History()
	}
	return nil
}

// Role returns this rank's role, which depends on the kind, the root and the neighbours in a.
func (a *Args) Role(c *ch4.Comm) (Role, error) {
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
		return 0, fault.Count.Errorf("%s has %s, which is not %d equal blocks",
			name, amount(b.Size, b), blocks)
	}
	return size, nil
}

func (a *Args) validateLists(r Role) error {
	switch {
	case !a.Kind.has(dstEach) || a.Room != nil:
		a.Dsts = nil
	case len(a.Dsts) != r.Dsts:
		return fault.Count.Errorf("dst has %d blocks, where %d are needed", len(a.Dsts), r.Dsts)
	}
	switch {
	case !a.Kind.has(srcEach):
		a.Srcs = nil
	case len(a.Srcs) != r.Srcs:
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
	shift := int(mem.Address(b.Base) - mem.Address(a.Base))
	return shift < a.Size && -shift < b.Size && min(a.Size, b.Size) > 0 && a.Layout == nil && b.Layout == nil
}

// inPlace reports whether two buffers that overlap do so as they may, given the offset of
// this rank's block in the one that has a block for each.
func (a *Args) inPlace(c *ch4.Comm, own int) bool {
	shift := int(mem.Address(a.Src.Base) - mem.Address(a.Dst.Base))
	if c.IsInter() || a.Kind.has(neighbor) {
		return false
	}
	switch a.Kind {
	case Gather, Allgather:
		return shift == own
	case Scatter:
		return shift == -own
	case ReduceScatter, ReduceScatterv:
		return shift == -own || shift == 0
	}
	return shift == 0
}

// validateSlices checks a ReduceScatterv, given where each rank's result lies in the source.
func (a *Args) validateSlices(c *ch4.Comm, offsets []int) error {
	if total := offsets[len(offsets)-1]; total != a.Src.Size {
		return fault.Count.Errorf("src has %s, but the ranks' results add up to %s",
			amount(a.Src.Size, a.Src), amount(total, a.Src))
	}
	if overlap(a.Dst, a.Src) && !a.inPlace(c, offsets[c.Rank()]) {
		return errOverlap
	}
	return nil
}

// validateBlocks checks the blocks that any other v form receives against those that it sends.
func (a *Args) validateBlocks(s *algo.State, r Role, dst, src *algo.Blocks) error {
	givesItself := !s.Comm.IsInter() && !a.Kind.has(neighbor) && r.Dsts > 0 && r.Srcs > 0
	ownDst := min(s.Comm.Rank(), r.Dsts-1)
	ownSrc := min(s.Comm.Rank(), r.Srcs-1)
	if givesItself {
		switch in, out := dst.Buffer(ownDst), src.Buffer(ownSrc); {
		case in.Size != out.Size:
			return fault.Count.Errorf("this rank gives itself %s, but has room for %s",
				amount(out.Size, a.Src), amount(in.Size, a.Dst))
		case a.Typed && out.Size > 0 && !out.Signature.Matches(in.Signature):
			return fault.Mismatch.Errorf("this rank gives itself %v, but expects %v",
				out.Signature, in.Signature)
		}
	}
	if plainlyApart(r, dst, src) {
		return nil
	}
	// The blocks overlap each other if, with both lists sorted, one starts before the last has ended.
	starts, ends := s.TempInts(r.Dsts)[:0], s.TempInts(r.Dsts)[:0]
	for i := range r.Dsts {
		if start, end := extent(dst.Buffer(i)); start < end {
			starts = append(starts, start)
			ends = append(ends, end)
		}
	}
	slices.Sort(starts)
	slices.Sort(ends)
	for i := 1; i < len(starts) && !a.MayOverlap; i++ {
		if starts[i] < ends[i-1] {
			return fault.Arg.Errorf("two blocks of dst overlap")
		}
	}
	// A source that overlaps any of them must be the very block that it is in place with.
	for i := range r.Srcs {
		out := src.Buffer(i)
		start, end := extent(out)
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
		if !givesItself || dst.Buffer(twin).Base != out.Base || dst.Buffer(twin).Size != out.Size {
			return errOverlap
		}
	}
	return nil
}

// plainlyApart reports whether the blocks of dst are in order, as most are, with no source among them.
func plainlyApart(r Role, dst, src *algo.Blocks) bool {
	var first, last int
	for i := range r.Dsts {
		start, end := extent(dst.Buffer(i))
		if start < last && start < end {
			return false
		}
		first, last = cmp.Or(first, start), max(last, end)
	}
	for i := range r.Srcs {
		if start, end := extent(src.Buffer(i)); start < last && first < end {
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

func (a Args) checksums(c *ch4.Comm) checksums {
	sums := checksums{}
	if a.validate(c, new(shape)) != nil {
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
