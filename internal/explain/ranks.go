package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// An ID names a process to the user. The first job is 0, and spawned ones count from 1.
type ID struct{ Job, Rank int }

func (id ID) String() string {
	if id.Job == 0 {
		return fmt.Sprint(id.Rank)
	}
	return fmt.Sprintf("%d:%d", id.Job, id.Rank)
}

// Compare orders by job, and then by rank.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Job, other.Job), cmp.Compare(id.Rank, other.Rank))
}

// Ranks words a set of processes, as in "rank 3" or "ranks 0-62,64,1:0-3".
func Ranks(ids []ID) string {
	const maxRuns = 16
	ids = slices.SortedFunc(slices.Values(ids), ID.Compare)
	if len(ids) == 1 {
		return "rank " + ids[0].String()
	}
	var runs []string
	for len(ids) > 0 && len(runs) < maxRuns {
		n := 1
		for n < len(ids) && ids[n] == (ID{ids[0].Job, ids[0].Rank + n}) {
			n++
		}
		run := ids[0].String()
		if n > 1 {
			run += fmt.Sprint("-", ids[n-1].Rank)
		}
		runs = append(runs, run)
		ids = ids[n:]
	}
	text := "ranks " + strings.Join(runs, ",")
	if len(ids) > 0 {
		text += fmt.Sprintf(" and %d more", len(ids))
	}
	return text
}
