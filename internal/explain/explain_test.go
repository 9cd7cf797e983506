package explain

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/methane/methane/av"
)

// waiting returns a rank of a job of n that sleeps in a call on one peer.
func waiting(rank, n int, call string, kind Kind, peer, tag int) Rank {
	t := Transfer{Kind: kind, Comm: "world", Me: rank, Size: n, Peer: peer, Tag: tag, Who: &av.Name{Rank: int32(peer)}}
	return Rank{ID: ID{Rank: rank}, State: State{
		Names: []av.Name{{Rank: int32(rank)}},
		Calls: []Call{{Place: Place{Name: call, Site: "a.go:1"}, Waited: time.Duration(1+rank%2) * time.Second, For: List{[]Transfer{t}, 1}}},
	}}
}

func describeJob(n int, rank func(int) Rank) []string {
	ranks := make([]Rank, n)
	for i := range ranks {
		ranks[n-1-i] = rank(i)
	}
	return Describe(ranks)
}

func expectLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestLargeRingIsTwoLines(t *testing.T) {
	const n = 10_000
	expectLines(t, describeJob(n, func(i int) Rank { return waiting(i, n, "Recv", Receive, (i+n-1)%n, 7) }),
		"ranks 0-9999 wait in Recv from rank-1 with tag 7 on world at a.go:1 (1s to 2s)",
		"a cycle of waits: 0 -> 9999 -> 9998 -> 9997 -> (9995 more) -> 1 -> 0")
}

func TestCycleLeavesOutTheStepsOfACollective(t *testing.T) {
	const n = 64
	expectLines(t, describeJob(n, func(i int) Rank {
		if i == n-1 {
			return waiting(i, n, "Recv", Receive, 5, Any)
		}
		return waiting(i, n, "Barrier", Step, i+1, 0)
	}),
		"ranks 0-62 wait in Barrier on world at a.go:1 (1s to 2s)",
		"rank 63 waits in Recv from 5 with any tag on world at a.go:1 (2s)",
		"a cycle of waits: 5 -> 63 -> 5")
}

func TestChainIsNoCycle(t *testing.T) {
	expectLines(t, describeJob(4, func(i int) Rank {
		if i == 0 {
			return Rank{State: State{Names: []av.Name{{}}}}
		}
		return waiting(i, 4, "Wait", Send, 0, 1)
	}),
		"rank 0 is outside MPI",
		"ranks 1-3 wait in Wait for a send to 0 with tag 1 on world at a.go:1 (1s to 2s)")
}

func TestReportOfUnlikeRanksStaysShort(t *testing.T) {
	const n = 100
	lines := describeJob(n, func(i int) Rank { return waiting(i, n, "Recv", Receive, i^1, i) })
	expectLines(t, lines[31:],
		"rank 31 waits in Recv from 30 with tag 31 on world at a.go:1 (2s)",
		"not shown: ranks 32-99",
		"a cycle of waits: 0 -> 1 -> 0", "a cycle of waits: 2 -> 3 -> 2", "a cycle of waits: 4 -> 5 -> 4", "a cycle of waits: 6 -> 7 -> 6",
		"and 46 more cycles")
}

func TestRanksAreGivenInRuns(t *testing.T) {
	expectLines(t, []string{Ranks([]ID{{1, 1}, {0, 4}, {0, 0}, {0, 1}, {0, 2}, {1, 0}})}, "ranks 0-2,4,1:0-1")
}

// A rank's state reaches the launcher as JSON.
func FuzzAnyStateCanBeDescribed(f *testing.F) {
	seed, _ := json.Marshal(waiting(0, 2, "Recv", Receive, 0, 7).State)
	f.Add(seed)
	f.Add([]byte(`{"Calls":[{"Name":"Wait","For":{"First":[{"Kind":9,"Size":-1,"Peer":-5}],"Count":-1}}],"Unmatched":{"Count":3}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var state State
		if json.Unmarshal(data, &state) != nil {
			return
		}
		if lines := describeJob(3, func(i int) Rank { return Rank{ID: ID{Rank: i}, State: state} }); !strings.HasPrefix(lines[0], "ranks 0-2 ") {
			t.Errorf("like ranks are not folded: %q", lines)
		}
	})
}
