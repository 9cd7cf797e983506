package coll

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// The wording of the errors of ranks that disagree.

// Lengths that stand for a step in a fingerprint.
const (
	comparing = algo.LongLength - 3 // the ranks compare their arguments
	learning  = algo.LongLength - 2 // a v form learns its sizes
)

func (t *transport) Mismatch(member int, mine, theirs algo.Fingerprint) {
	me, other := t.Comm.Rank(), nameOf(t.Comm, member)
	switch {
	case t.Err != nil:
	case theirs == algo.Skipped:
		t.Fail(t.whySkipped(member))
	case mine.After(0).Matches(theirs):
		t.Fail(fault.Mismatch.Errorf(
			"rank %d and %s passed different arguments to an earlier collective", me, other))
	default:
		t.Fail(fault.Mismatch.Errorf("rank %d called %s, but %s called %s",
			me, describe(mine), other, describe(theirs)))
	}
}

func (t *transport) WrongSize(member, sent, expected int) {
	t.Fail(fault.Mismatch.Errorf("%s sent %d bytes, where %d were expected",
		nameOf(t.Comm, member), sent, expected))
}

func nameOf(c *ch4.Comm, member int) string {
	if local := c.Local(); local.Has(member) {
		return fmt.Sprint("rank ", member-local.Start)
	}
	return fmt.Sprint("remote rank ", member-c.Remote().Start)
}

// describe reads like "reduce of 80 bytes of float64 with Sum, root 2".
func describe(f algo.Fingerprint) string {
	number, code, root, length := f.Fields()
	kind := Kind(number)
	if kind >= kinds {
		return "an unknown collective"
	}
	text := kind.String()
	switch {
	case f == algo.Skipped:
		return "a collective with a bad argument"
	case kind == internal && length == comparing:
		return "a collective with checks, which all ranks of a job must switch on"
	case kind == internal:
	case kind.has(varied) && length == learning:
		text += " without counts"
	case kind.has(varied) && length >= algo.LongLength:
		text += fmt.Sprintf(" with counts of digest %x", length-algo.LongLength)
	case length >= algo.LongLength:
		text += fmt.Sprintf(" of %d MiB or more (digest %x)",
			algo.LongLength>>20, length-algo.LongLength)
	case length > 0 || kind != Barrier && !kind.has(varied|neighbor):
		text += fmt.Sprintf(" of %d bytes", length)
	}
	if typ := int(f.Type()); typ >= int(datatype.Composite) {
		text += fmt.Sprintf(" of a struct (digest %x)", typ)
	} else if typ != int(datatype.Any) {
		text += fmt.Sprint(" of ", datatype.Kind(typ))
	}
	if kind.has(reduces) {
		text += fmt.Sprint(" with ", code)
	}
	if kind.has(rooted) {
		text += fmt.Sprint(", root ", root)
	}
	return text
}

// describeAll names the odd ones out first, and the largest group last.
func describeAll(c *ch4.Comm, list []algo.Fingerprint) string {
	const shown = 8
	callers := map[algo.Fingerprint][]int{}
	for member, f := range list {
		callers[f] = append(callers[f], member)
	}
	var clauses []string
	bySize := func(a, b []int) int { return cmp.Or(len(a)-len(b), b[0]-a[0]) }
	for _, members := range slices.SortedFunc(maps.Values(callers), bySize) {
		var names []string
		for _, member := range members[:min(shown, len(members))] {
			names = append(names, nameOf(c, member))
		}
		who := strings.Join(names, ", ")
		if more := len(members) - shown; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		clauses = append(clauses, who+" called "+describe(list[members[0]]))
	}
	if last := len(clauses) - 1; last > shown {
		clauses = slices.Replace(clauses, shown, last, "more ranks differ")
	}
	return strings.Join(clauses, "; ")
}
