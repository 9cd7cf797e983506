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
		request:  request{cmds: []Cmd{{Path: "p"}, {Path: "q"}, {Path: "r"}}},
		seats:    []Seat{{a, 0}, {b, 1}, {a, 1}, {b, 1}, {b, 2}},
	}
	orders, layout := j.plan()
	for host, want := range map[Host][]string{a: {"p", "q"}, b: {"q", "q", "r"}} {
		order := orders[host]
		var got []string
		for _, r := range order.Ranks {
			got = append(got, order.Programs[r.Program].Path)
		}
		if !slices.Equal(got, want) || len(order.Programs) != 2 {
			t.Errorf("%v runs %q out of %d programs, want %q out of 2", host, got, len(order.Programs), want)
		}
	}
	if want := []int{0, 1, 1, 1, 2}; !slices.Equal(layout.Programs, want) {
		t.Errorf("the ranks' program numbers are %v, want %v", layout.Programs, want)
	}
}
