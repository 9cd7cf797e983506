package coll

import (
	"cmp"
	"slices"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// The costly checks, which a session asks for. The first start of a persistent collective
// compares the arguments in any case.

// compare shows every member the others' fingerprints before any data moves. So all give
// the same verdict, and the communicator stays usable.
func (o *operation) compare() error {
	c, all := o.c, o.c.everyone()
	if !c.checking && (!c.persistent || c.IsInter()) { // only some members want checks
		c.comparing = false
		return nil
	}
	list := mem.Cast[algo.Fingerprint](o.TempInts(all.Size))
	list[all.Me] = o.Fingerprint
	if !c.checking { // only ranks that exchange data need agree on its type
		list[all.Me] = o.Fingerprint.WithType(0)
	}
	o.setup(comparing, func() { all.AllgatherBruck(new(algo.Equal(mem.Cast[byte](list), all.Size))) })
	if o.Err != nil {
		return o.Err
	}
	// A rank without a type agrees with all others, which may still differ among themselves.
	typed := slices.MaxFunc(list, func(a, b algo.Fingerprint) int { return cmp.Compare(a.Type(), b.Type()) })
	if !slices.ContainsFunc(list, func(f algo.Fingerprint) bool { return !f.Matches(typed) }) {
		c.comparing = c.checking
		return nil
	}
	callers := map[algo.Fingerprint][]int{}
	for member, f := range list {
		callers[f] = append(callers[f], member)
	}
	return Agreed(fault.Mismatch.Errorf("%s", c.describeAll(callers)))
}

// checksums digests the buffers that a collective only reads.
type checksums struct {
	buffers []datatype.Buffer
	sum     uint64
}

func (c *Comm) checksums(given *Args) *checksums {
	a, s := *given, new(checksums)
	if err := c.validate(&a, new(shape)); err != nil {
		return s // the collective will say so
	}
	for i, b := range append([]datatype.Buffer{a.Src}, a.Srcs...) {
		inPlace := b.Base == a.Dst.Base && a.Dst.Size > 0 || overlap(a.Dst, b) || i > 0 && i <= len(a.Dsts) && a.Dsts[i-1].Base == b.Base
		if !inPlace {
			s.buffers = append(s.buffers, b)
		}
	}
	s.sum = s.checksum()
	return s
}

func (s *checksums) checksum() (sum uint64) {
	for _, b := range s.buffers {
		sum = algo.Mix(sum, ch4.Checksum(b))
	}
	return sum
}

func (s *checksums) verify() error {
	if s.checksum() != s.sum {
		return fault.Arg.Errorf("the send buffer was changed while the collective was in flight")
	}
	return nil
}
