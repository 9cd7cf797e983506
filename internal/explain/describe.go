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

// An Absence is why a rank has not described itself, or 0 if it has.
type Absence uint8

// The absences.
const (
	Unjoined Absence = iota + 1
	Foreign
	Finalized
	Exited
	Stopped
	Silent
)

// Each verb is given for one rank and for several.
var absences = [...][2]string{
	Unjoined:  {"has not started MPI", "have not started MPI"},
	Foreign:   {"is starting MPI, or uses another MPI library", "are starting MPI, or use another MPI library"},
	Finalized: {"has finalized", "have finalized"},
	Exited:    {"has exited", "have exited"},
	Stopped:   {"is stopped by a signal or a debugger", "are stopped by a signal or a debugger"},
	Silent:    {"does not answer", "do not answer"},
}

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
	for _, g := range fold(ranks) {
		if len(lines) == maxGroups {
			rest = append(rest, g.ids()...)
			continue
		}
		w := wording{relative: g.relative, subjects: g.ranks}
		if len(g.ranks) == 1 {
			w.known = known
		}
		lines = append(lines, Ranks(g.ids())+" "+w.rank(g.ranks[0]))
	}
	if len(rest) > 0 {
		lines = append(lines, "not shown: "+Ranks(rest))
	}
	return append(lines, describeCycles(ranks, known)...)
}

// A group is ranks that one sentence describes.
type group struct {
	ranks    []*Rank
	relative bool // their peers are alike only as seen from each
}

func (g group) ids() []ID {
	ids := make([]ID, len(g.ranks))
	for i, r := range g.ranks {
		ids[i] = r.ID
	}
	return ids
}

// fold groups the ranks whose descriptions are the same. It then tries the others again with
// each peer given as a distance, as in "rank+1", which groups the ranks of a ring.
func fold(ranks []Rank) (groups []group) {
	const leastRing = 3
	left := make([]*Rank, len(ranks))
	for i := range ranks {
		left[i] = &ranks[i]
	}
	for _, relative := range []bool{false, true} {
		alike := map[string][]*Rank{}
		for _, r := range left {
			text := wording{relative: relative}.rank(r)
			alike[text] = append(alike[text], r)
		}
		left = nil
		for _, members := range alike {
			if len(members) >= leastRing || len(members) > 1 && !relative {
				groups = append(groups, group{members, relative})
			} else {
				left = append(left, members...)
			}
		}
		slices.SortFunc(left, func(a, b *Rank) int { return a.Compare(b.ID) })
	}
	for _, r := range left {
		groups = append(groups, group{ranks: []*Rank{r}})
	}
	slices.SortFunc(groups, func(a, b group) int { return a.ranks[0].Compare(b.ranks[0].ID) })
	return groups
}

// A wording says how to put a rank into words.
type wording struct {
	relative bool
	subjects []*Rank           // the ranks that are described; with none, times are left out
	known    map[av.Name]*Rank // if set, a peer's ID is added where it differs from its rank
}

func (w wording) verb(one, several string) string {
	if len(w.subjects) > 1 {
		return several
	}
	return one
}

func (w wording) rank(r *Rank) string {
	if r.Absence != 0 {
		return w.verb(absences[r.Absence][0], absences[r.Absence][1])
	}
	var clauses []string
	for i, call := range r.shown() {
		clauses = append(clauses, w.call(call)+w.waited(i))
	}
	if len(clauses) == 0 {
		clauses = append(clauses, w.verb("is", "are")+" outside MPI")
	}
	if r.MoreCalls == 1 {
		clauses = append(clauses, w.verb("is", "are")+" in 1 more call")
	} else if r.MoreCalls > 1 {
		clauses = append(clauses, fmt.Sprintf("%s in %d more calls", w.verb("is", "are"), r.MoreCalls))
	}
	if r.Pending.Count > 0 {
		clauses = append(clauses, w.verb("has", "have")+" started "+w.list(r.Pending, " and ", w.operation))
	}
	if n := r.Unmatched.Count; n > 0 {
		what := " an unmatched message "
		if n > 1 {
			what = fmt.Sprintf(" %d unmatched messages ", n)
		}
		clauses = append(clauses, w.verb("holds", "hold")+what+w.list(r.Unmatched, " and ", w.envelope))
	}
	return strings.Join(clauses, ", and ")
}

func (w wording) call(c Call) string {
	at := ""
	if c.Site != "" {
		at = " at " + c.Site
	}
	switch {
	case c.Outside && c.Name == "":
		return w.verb("is", "are") + " outside MPI" + at
	case c.Outside:
		return w.verb("is", "are") + " outside MPI, in " + c.Name + at
	case len(c.For.First) == 0:
		return w.verb("is", "are") + " in " + c.Name + at
	}
	text, first := w.verb("waits", "wait")+" in "+c.Name, c.For.First[0]
	switch name := strings.ToLower(c.Name); {
	case first.Kind == Step:
		return text + " on " + first.Comm + at
	case c.For.Count == 1 && first.Kind != Task && (strings.Contains(name, "send") || strings.Contains(name, "recv") || strings.Contains(name, "probe")):
		return text + " " + w.envelope(first) + at
	case c.Any:
		return text + " for " + w.list(c.For, " or ", w.operation) + at
	}
	return text + " for " + w.list(c.For, " and ", w.operation) + at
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

func (w wording) list(l List, conjunction string, word func(Transfer) string) string {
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
