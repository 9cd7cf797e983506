package coll

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/methane/methane/core/coll/algo"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// The wording of errors between ranks that disagree.

// Lengths that stand for a step in a fingerprint.
const (
	comparing = algo.LongLength - 3 // the ranks compare their arguments
	learning  = algo.LongLength - 2 // a v form learns its sizes
)

func (o *operation) Mismatch(member int, mine, theirs algo.Fingerprint) {
	c := o.c
	switch {
	case o.Err != nil:
	case theirs == algo.Skipped:
		o.Fail(o.whySkipped(member))
	case mine.After(0).Matches(theirs):
		o.Fail(fault.Mismatch.Errorf("rank %d and %s passed different arguments to an earlier collective", c.Rank(), c.nameOf(member)))
	default:
		o.Fail(fault.Mismatch.Errorf("rank %d called %s, but %s called %s", c.Rank(), describe(mine), c.nameOf(member), describe(theirs)))
	}
}

func (o *operation) WrongSize(member, sent, expected int) {
	o.Fail(fault.Mismatch.Errorf("%s sent %d bytes, where %d were expected", o.c.nameOf(member), sent, expected))
}

func (c *Comm) nameOf(member int) string {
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
		text += fmt.Sprintf(" of %d MiB or more (digest %x)", algo.LongLength>>20, length-algo.LongLength)
	case length > 0 || kind != Barrier && !kind.has(varied|neighborly):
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
func (c *Comm) describeAll(callers map[algo.Fingerprint][]int) string {
	const shown = 8
	sorted := slices.SortedFunc(maps.Keys(callers), func(a, b algo.Fingerprint) int {
		return cmp.Or(len(callers[a])-len(callers[b]), callers[b][0]-callers[a][0])
	})
	var clauses []string
	for i, f := range sorted {
		if i == shown && i < len(sorted)-1 {
			clauses = append(clauses, "more ranks differ")
		}
		if i >= shown && i < len(sorted)-1 {
			continue
		}
		var names []string
		for _, member := range callers[f][:min(shown, len(callers[f]))] {
			names = append(names, c.nameOf(member))
		}
		who := strings.Join(names, ", ")
		if more := len(callers[f]) - shown; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		clauses = append(clauses, fmt.Sprintf("%s called %v", who, describe(f)))
	}
	return strings.Join(clauses, "; ")
}
