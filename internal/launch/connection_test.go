package launch

import (
	"slices"
	"testing"

	"github.com/methane/methane/internal/pmi"
)

func TestAFailureEndsTheJobsThatAreConnected(t *testing.T) {
	// Job 0 has spawned job 1, which has spawned job 2. Job 3 is still starting, for job 2.
	l := New(Options{})
	var jobs [4]*job
	for i := range jobs {
		jobs[i] = &job{launcher: l, number: i}
		l.jobs[jobs[i]] = true
	}
	jobs[3].parent = jobs[2]
	for parent, name := range []string{"first", "second"} {
		for rank := range 2 {
			jobs[parent].SetConnection(rank, pmi.Connection{Name: name, Connected: true})
			jobs[parent+1].SetConnection(rank, pmi.Connection{Name: name, Child: true, Connected: true})
		}
	}
	expect := func(what string, failed int, f failure, want ...int) {
		t.Helper()
		var got []int
		for _, j := range l.victims(jobs[failed], f) {
			got = append(got, j.number)
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%s ends jobs %v, want %v", what, got, want)
		}
	}
	expect("an abort", 0, failure{connected: true}, 1, 2, 3)
	expect("a parent's crash", 0, failure{})
	expect("a child's crash", 2, failure{}, 0, 1, 3)

	jobs[1].SetConnection(0, pmi.Connection{Name: "first", Child: true})
	expect("the abort of a rank that has disconnected", 1, failure{connected: true}, 2, 3)
	expect("the abort of a rank that has not", 1, failure{connected: true, rank: 1}, 0, 2, 3)

	for _, j := range jobs[:3] {
		j.Finalized(0)
		j.Finalized(1)
	}
	expect("an abort after everybody has finalized", 0, failure{connected: true})
	if len(l.connections) != 0 {
		t.Errorf("%d connections are left", len(l.connections))
	}
}
