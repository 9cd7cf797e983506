//go:build cluster

package cluster

import (
	"os"
	"path/filepath"
	"testing"
)

// splitJob starts a rank on each of two hosts, and runs cut on both hosts' ports in the switches.
// Each rank then shrinks the world, and leaves the result in a file, whose text verdict returns.
func splitJob(t *testing.T, launcher, first, second, cut string) (j *job, verdict func(rank string) string) {
	dir := t.TempDir()
	j = start(t, launcher, mpiexec+" -keep-going -hosts "+first+","+second, probe, "shrink", dir)
	j.line()
	j.line()
	must(t, script(`for port in "$0"-0 "$0"-1 "$1"-0 "$1"-1; do ip link set "$port" `+cut+`; done`, first, second))
	return j, func(rank string) string {
		text, _ := os.ReadFile(filepath.Join(dir, rank)) // a rank that was ended leaves none
		return string(text)
	}
}

func TestOnlyTheLaunchersSideOfAPartitionGoesOn(t *testing.T) {
	t.Parallel()
	j, verdict := splitJob(t, "h19", "h19", "h20", "nomaster")
	j.fail(1, "lost host h20")
	if here, there := verdict("0"), verdict("1"); here != "a team of 1" || there == here {
		t.Errorf("rank 0 has %q, and rank 1 %q", here, there)
	}
}

func TestRanksThatOnlyLoseEachOtherFormNoTeam(t *testing.T) {
	t.Parallel()
	j, verdict := splitJob(t, "h1", "h21", "h22", "type bridge_slave isolated on")
	j.succeed("")
	if first, second := verdict("0"), verdict("1"); first != "no team" || second != "no team" {
		t.Errorf("rank 0 has %q, and rank 1 %q", first, second)
	}
}
