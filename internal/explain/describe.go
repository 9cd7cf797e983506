package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/methane/methane/av"
)

// A Rank is what is known of one process.
type Rank struct {
	ID
	Absence Absence
	State
}

// An Absence is why a rank has not described itself, or "" if it has.
type Absence string

// The absences.
const (
	Unjoined  Absence = "has not started MPI"
	Foreign   Absence = "is starting MPI, or using another MPI library"
	Finalized Absence = "has finalized"
	Exited    Absence = "has exited"
	Stopped   Absence = "is stopped by a signal or a debugger"
	Silent    Absence = "does not answer"
)

// Describe returns one line for each set of ranks that are doing the same, and one for
// each cycle of ranks that wait for each other.
func Describe(ranks []Rank) []string {
	const maxGroups = 32
	slices.SortFunc(ranks, func(a, b Rank) int { return a.Compare(b.ID) })
	known := map[av.Name]*Rank{}
	for i := range ranks {
		for _, name := range ranks[i].Names {
			known[name] = &ranks[i]
		}
	}
	var lines []string
	var rest []ID
	groups := fold(ranks)
	for i := range ranks {
		r := &ranks[i]
		w, grouped := groups[r]
		if !grouped {
			w = wording{subjects: []*Rank{r}, known: known}
		}
		if w.subjects[0] != r {
			continue
		}
		var ids []ID
		for _, subject := range w.subjects {
			ids = append(ids, subject.ID)
		}
		if len(lines) < maxGroups {
			lines = append(lines, Ranks(ids)+" "+w.rank(r))
		} else {
			rest = append(rest, ids...)
		}
	}
	if len(rest) > 0 {
		lines = append(lines, "not shown: "+Ranks(rest))
	}
	return append(lines, describeCycles(ranks, known)...)
}

// fold groups the ranks whose descriptions are the same. It then tries the others again with
// each peer given as a distance, as in "rank+1", which groups the ranks of a ring. It returns
// the wording of each rank that is in a group.
func fold(ranks []Rank) map[*Rank]wording {
	const leastRing = 3
	groups := map[*Rank]wording{}
	for _, relative := range []bool{false, true} {
		alike := map[string][]*Rank{}
		for i := range ranks {
			if r := &ranks[i]; groups[r].subjects == nil {
				text := wording{relative: relative}.rank(r)
				alike[text] = append(alike[text], r)
			}
		}
		for _, members := range alike {
			if len(members) >= leastRing || len(members) > 1 && !relative {
				for _, r := range members {
					groups[r] = wording{relative: relative, subjects: members}
				}
			}
		}
	}
	return groups
}

// A wording says how to put a rank into words.
type wording struct {
	relative bool              // peers are given as distances
	subjects []*Rank           // the ranks that are described; with none, times are left out
	known    map[av.Name]*Rank // if set, a peer's ID is added where it differs from its rank
}

func (w wording) rank(r *Rank) string {
	var clauses []string // each starts with a verb, in the singular
	for i, call := range r.shown() {
		clause := w.call(call)
		if call.Site != "" {
			clause += " at " + call.Site
		}
		clauses = append(clauses, clause+w.waited(i))
	}
	if len(clauses) == 0 {
		clauses = append(clauses, cmp.Or(string(r.Absence), "is outside MPI"))
	}
	if r.MoreCalls == 1 {
		clauses = append(clauses, "is in 1 more call")
	} else if r.MoreCalls > 1 {
		clauses = append(clauses, fmt.Sprintf("is in %d more calls", r.MoreCalls))
	}
	if r.Pending.Count > 0 {
		clauses = append(clauses, "has started "+r.Pending.join(" and ", w.operation))
	}
	if n := r.Unmatched.Count; n > 0 {
		what := "holds an unmatched message "
		if n > 1 {
			what = fmt.Sprintf("holds %d unmatched messages ", n)
		}
		clauses = append(clauses, what+r.Unmatched.join(" and ", w.envelope))
	}
	if len(w.subjects) > 1 {
		plural := map[string]string{"is": "are", "has": "have", "does": "do", "waits": "wait", "holds": "hold"}
		for i, clause := range clauses {
			verb, rest, _ := strings.Cut(clause, " ")
			clauses[i] = plural[verb] + " " + rest
		}
	}
	return strings.Join(clauses, ", and ")
}

func (w wording) call(c Call) string {
	switch {
	case c.Outside && c.Name == "":
		return "is outside MPI"
	case c.Outside:
		return "is outside MPI, in " + c.Name
	case len(c.For.First) == 0:
		return "is in " + c.Name
	}
	text, first := "waits in "+c.Name, c.For.First[0]
	says := func(word string) bool { return strings.Contains(strings.ToLower(c.Name), word) }
	switch {
	case first.Kind == Step:
		return text + " on " + first.Comm
	case c.For.Count == 1 && first.Kind != Task && (says("send") || says("recv") || says("probe")):
		return text + " " + w.envelope(first)
	case c.Any:
		return text + " for " + c.For.join(" or ", w.operation)
	}
	return text + " for " + c.For.join(" and ", w.operation)
}

// waited words how long the ranks have been in their i-th call.
func (w wording) waited(i int) string {
	var times []time.Duration
	for _, r := range w.subjects {
		if calls := r.shown(); i < len(calls) && calls[i].Waited > 0 {
			times = append(times, calls[i].Waited)
		}
	}
	if len(times) == 0 {
		return ""
	}
	least, most := roughly(slices.Min(times)), roughly(slices.Max(times))
	if least == most {
		return fmt.Sprintf(" (%v)", most)
	}
	return fmt.Sprintf(" (%v to %v)", least, most)
}

func roughly(d time.Duration) time.Duration {
	if d >= time.Second {
		return d.Round(100 * time.Millisecond)
	}
	return max(d.Round(time.Millisecond), time.Millisecond)
}

func (l List) join(conjunction string, word func(Transfer) string) string {
	var items []string
	for _, t := range l.First {
		items = append(items, word(t))
	}
	if more := l.Count - len(l.First); more > 0 {
		items = append(items, fmt.Sprint(more, " more"))
	}
	return strings.Join(items, conjunction)
}

func (w wording) operation(t Transfer) string {
	switch t.Kind {
	case Send:
		return "a send " + w.envelope(t)
	case Receive:
		return "a receive " + w.envelope(t)
	case Probe:
		return "a probe " + w.envelope(t)
	}
	return cmp.Or(t.Task, "the runtime") + " on " + t.Comm
}

func (w wording) envelope(t Transfer) string {
	direction, tag := "from", fmt.Sprint("tag ", t.Tag)
	if t.Kind == Send {
		direction = "to"
	}
	if t.Tag == Any {
		tag = "any tag"
	}
	return fmt.Sprintf("%s %s with %s on %s", direction, w.peer(t), tag, t.Comm)
}

func (w wording) peer(t Transfer) string {
	switch {
	case t.Peer == Any:
		return "any rank"
	case w.relative && t.Size > 0:
		// The shorter way round, so that the ends of a ring read like its middle.
		distance := ((t.Peer-t.Me)%t.Size + t.Size) % t.Size
		if distance > t.Size/2 {
			distance -= t.Size
		}
		return fmt.Sprintf("rank%+d", distance)
	case t.Who != nil:
		if r := w.known[*t.Who]; r != nil && r.ID != (ID{Rank: t.Peer}) {
			return fmt.Sprintf("%d (rank %v)", t.Peer, r.ID)
		}
	}
	return fmt.Sprint(t.Peer)
}
