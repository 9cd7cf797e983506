package launch

import (
	"slices"
	"testing"
)

type namedHost struct {
	Local
	name string
}

func TestHostsAreSentOnlyTheProgramsThatTheyRun(t *testing.T) {
	a, b := namedHost{name: "a"}, namedHost{name: "b"}
	j := &job{
		launcher:   New(Options{}),
		jobSpec:    jobSpec{cmds: []Cmd{{Path: "p"}, {Path: "q"}, {Path: "r"}}},
		placements: []Placement{{a, 0}, {b, 1}, {a, 1}, {b, 1}, {b, 2}},
	}
	requests, layout := j.plan()
	for host, want := range map[Host][]string{a: {"p", "q"}, b: {"q", "q", "r"}} {
		request := requests[host]
		var got []string
		for _, r := range request.Ranks {
			got = append(got, request.Programs[r.Program].Path)
		}
		if !slices.Equal(got, want) || len(request.Programs) != 2 {
			t.Errorf("%v runs %q out of %d programs, want %q out of 2", host, got, len(request.Programs), want)
		}
	}
	if want := []int{0, 1, 1, 1, 2}; !slices.Equal(layout.Programs, want) {
		t.Errorf("the ranks' program numbers are %v, want %v", layout.Programs, want)
	}
}
