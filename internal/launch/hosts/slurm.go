package hosts

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/methane/methane/internal/launch"
)

// Allocation returns the nodes of the Slurm allocation that this process is
// in, each with a slot for each of its tasks, or nil outside one.
func Allocation() ([]Entry, error) {
	nodes := os.Getenv("SLURM_JOB_NODELIST")
	if nodes == "" {
		return nil, nil
	}
	if !isLocal(nodes) {
		var complaint strings.Builder
		expand := exec.Command("scontrol", "show", "hostnames", nodes)
		expand.Stderr = &complaint
		names, err := expand.Output()
		if err != nil {
			return nil, fmt.Errorf("list the Slurm allocation's nodes: %w %s", err, complaint.String())
		}
		nodes = string(names)
	}
	entries, err := ParseList([]string{nodes})
	if err != nil {
		return nil, fmt.Errorf("SLURM_JOB_NODELIST: %w", err)
	}
	return entries, setSlots(entries, os.Getenv("SLURM_TASKS_PER_NODE"))
}

// setSlots applies counts in Slurm's notation, where "4(x2),1" is 4, 4, 1.
func setSlots(entries []Entry, counts string) error {
	for run := range strings.FieldsFuncSeq(counts, func(r rune) bool { return r == ',' }) {
		tasks, times, repeated := strings.Cut(strings.TrimSuffix(run, ")"), "(x")
		slots, err := parseCount("a count in SLURM_TASKS_PER_NODE", tasks)
		n := 1
		if err == nil && repeated {
			n, err = parseCount("a repeat in SLURM_TASKS_PER_NODE", times)
		}
		if err != nil {
			return err
		}
		for ; n > 0 && len(entries) > 0; n-- {
			entries[0].Slots, entries = slots, entries[1:]
		}
	}
	return nil
}

// isLocal also knows the name that Slurm has for this host.
func isLocal(name string) bool {
	return launch.IsLocal(name) || name == os.Getenv("SLURMD_NODENAME")
}
