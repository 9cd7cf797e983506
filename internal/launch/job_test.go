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
		launcher: New(Options{}),
		cmds:     []Cmd{{Path: "p", N: 1}, {Path: "q", N: 3}, {Path: "r", N: 1}},
		hosts:    []Host{a, b, a, b, b},
	}
	requests, layout := j.plan()
	for host, want := range map[Host][]string{a: {"p", "q"}, b: {"q", "q", "r"}} {
		request := requests[host]
		var got []string
		for _, p := range request.Programs {
			got = append(got, slices.Repeat([]string{p.Path}, len(p.Ranks))...)
		}
		if !slices.Equal(got, want) || len(request.Programs) != 2 {
			t.Errorf("%v runs %q out of %d programs, want %q out of 2", host, got, len(request.Programs), want)
		}
	}
	if want := []int{0, 1, 1, 1, 2}; !slices.Equal(layout.Programs, want) {
		t.Errorf("the ranks' program numbers are %v, want %v", layout.Programs, want)
	}
}
