package coll

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// The costly checks, which a session asks for.

// compare shows every member the others' fingerprints before any data moves. So all give
// the same verdict, and the communicator stays usable.
func (k *Call) compare() error {
	mine, all := k.print, k.c.everyone()
	prints := k.tempInts(all.size)
	if prints[all.me] = int(mine); !k.c.check { // only ranks that trade data need agree on its type
		prints[all.me] &^= 1<<typeBits - 1
	}
	k.setInternal(checking)
	k.allgatherBruck(&all, equalPieces(intBytes(prints), all.size))
	if k.print = mine; k.err != nil {
		return k.err
	}
	// A rank without a type agrees with all others, which may still differ among themselves.
	typed := slices.MaxFunc(prints, func(a, b int) int {
		return cmp.Compare(fingerprint(a).field(0, typeBits), fingerprint(b).field(0, typeBits))
	})
	if !slices.ContainsFunc(prints, func(p int) bool { return !fingerprint(p).matches(fingerprint(typed)) }) {
		return nil
	}
	camps := map[fingerprint][]int{}
	for member, p := range prints {
		camps[fingerprint(p)] = append(camps[fingerprint(p)], member)
	}
	return Agreed(fault.Mismatch.Errorf("%s", k.describe(camps)))
}

// describe names the odd ones out first, and the largest camp last.
func (k *Call) describe(camps map[fingerprint][]int) string {
	const shown = 8
	order := slices.SortedFunc(maps.Keys(camps), func(a, b fingerprint) int {
		return cmp.Or(len(camps[a])-len(camps[b]), camps[b][0]-camps[a][0])
	})
	var clauses []string
	for i, print := range order {
		if i == shown && i < len(order)-1 {
			clauses = append(clauses, "more ranks differ")
		}
		if i >= shown && i < len(order)-1 {
			continue
		}
		var names []string
		for _, member := range camps[print][:min(shown, len(camps[print]))] {
			names = append(names, k.nameOf(member))
		}
		who := strings.Join(names, ", ")
		if more := len(camps[print]) - shown; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		clauses = append(clauses, fmt.Sprintf("%s called %v", who, print))
	}
	return strings.Join(clauses, "; ")
}

// A seal is the checksum of the buffers that a collective only reads.
type seal struct {
	buffers []datatype.Buffer
	sum     uint64
}

func (c *Comm) seal(a Args) *seal {
	s := new(seal)
	if _, err := c.validate(&a); err != nil {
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

func (s *seal) checksum() (sum uint64) {
	for _, b := range s.buffers {
		sum = sum*goldenRatio + ch4.Checksum(b)
	}
	return sum
}

func (s *seal) verify() error {
	if s.checksum() != s.sum {
		return fault.Arg.Errorf("the send buffer was changed while the collective was in flight")
	}
	return nil
}
