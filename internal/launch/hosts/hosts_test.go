package hosts

import (
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/launch/remote"
)

func TestLoginDetailsAreKept(t *testing.T) {
	got, err := parseLines("me@a:3\nb user=you port=2222 max_slots=4\n", parseLine)
	want := []Entry{{Name: "a", User: "me", Slots: 3}, {Name: "b", User: "you", Port: 2222, Slots: 4, Max: 4}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestSlurmTaskCounts(t *testing.T) {
	entries := make([]Entry, 4)
	if err := setSlots(entries, "4(x2),1,3(x9)"); err != nil || !slices.Equal(entries, []Entry{{Slots: 4}, {Slots: 4}, {Slots: 1}, {Slots: 3}}) {
		t.Errorf("got %v, %v", entries, err)
	}
	if err := setSlots(entries, "4(xy)"); err == nil {
		t.Error("a malformed count was accepted")
	}
}

func TestSpawnedRanksTakeFreeSlotsAndThenJoinTheSpawner(t *testing.T) {
	job := &Mapping{Entries: []Entry{{Name: "a", Slots: 2}, {Name: "b", Slots: 2}}, ByNode: true}
	pool := NewPool(job, []*Mapping{job}, func(e Entry) launch.Host { return remote.NewHost(e.Name, nil) })
	place := func(cmd launch.Cmd, spawner launch.Host, want string) []launch.Host {
		t.Helper()
		placements, err := pool.Place([]launch.Cmd{cmd}, spawner)
		got := ""
		for _, placement := range placements {
			got += placement.Name()
		}
		if err != nil || got != want {
			t.Fatalf("placed on %q, %v; want %q", got, err, want)
		}
		return placements
	}
	spawner := place(launch.Cmd{N: 1}, nil, "a")[0]
	pool.Release(place(launch.Cmd{N: 5}, spawner, "abbaa"))
	place(launch.Cmd{N: 4, Hosts: []string{"c:2", "b"}}, spawner, "ccbc")
	place(launch.Cmd{N: 3}, spawner, "aba")
	place(launch.Cmd{N: 1, Hosts: []string{"localhost"}}, spawner, "a")
}

func FuzzHosts(f *testing.F) {
	for _, seed := range []string{"a:2 user=me\n", "a slots = 2 max_slots=3 # c", "a:2:mlx5_0:1", "me@[::1]:2", "fe80::1%eth0", "-a", "[", "@", "a:", "a:2,b", "4(x2),1", "a 2 b 1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fromFile, _ := parseLines(text, parseLine)
		fromList, _ := ParseList(text)
		fromSlurm := []Entry{{Name: "a", Slots: 1}}
		_ = setSlots(fromSlurm, text) // most are refused
		fromLSF, _ := parseLSFCounts(text)
		fromGridEngine, _ := parseLines(text, parseCounted)
		for _, e := range slices.Concat(fromFile, fromList, fromSlurm, fromLSF, fromGridEngine) {
			if e.Slots < 1 || e.Name == "" || e.Name[0] == '-' || strings.HasPrefix(e.User, "-") || strings.ContainsAny(e.Name+e.User, " ;$`'\"") {
				t.Errorf("accepted %+v", e)
			}
		}
	})
}
