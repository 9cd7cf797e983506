package hosts

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/methane/methane/internal/launch"
)

const slurmVar = "SLURM_JOB_NODELIST"

// batchSystems has the variable by which each tells a job of its hosts. Slurm comes first,
// as it can also set the variables of others.
var batchSystems = []struct {
	variable string
	read     func(value string) ([]Entry, error)
}{
	{slurmVar, readSlurm},
	{"PBS_NODEFILE", ReadFile},
	{"LSB_MCPU_HOSTS", parseLSFCounts},
	{"LSB_DJOB_HOSTFILE", ReadFile},
	{"LSB_HOSTS", func(names string) ([]Entry, error) { return ParseList(names) }},
	{"PE_HOSTFILE", func(name string) ([]Entry, error) { return readEntries(name, parseCounted) }},
	{"LOADL_HOSTFILE", ReadFile},
	{"COBALT_NODEFILE", ReadFile},
	{"OAR_NODEFILE", ReadFile},
}

// Allocation returns the hosts and slots that a batch system has given the job that this
// process is in, or nil outside one.
func Allocation() ([]Entry, error) {
	for _, system := range batchSystems {
		value := os.Getenv(system.variable)
		if value == "" {
			continue
		}
		entries, err := system.read(value)
		if err != nil {
			return nil, fmt.Errorf("the batch allocation in %s: %w", system.variable, err)
		}
		return entries, nil
	}
	return nil, nil
}

// AllocationVars returns the variables in which [Allocation] looks for one.
func AllocationVars() (names []string) {
	for _, system := range batchSystems {
		names = append(names, system.variable)
	}
	return names
}

// InSlurm reports whether this process is in an allocation of Slurm's.
func InSlurm() bool { return os.Getenv(slurmVar) != "" }

// parseLSFCounts reads "a 2 b 4".
func parseLSFCounts(text string) ([]Entry, error) {
	var entries []Entry
	for pair := range slices.Chunk(strings.Fields(text), 2) {
		entry, err := parseCounted(pair)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// parseCounted reads words that start with a host and its slots, as the lines of Grid Engine's file do.
func parseCounted(words []string) (Entry, error) {
	if len(words) < 2 {
		return Entry{}, fmt.Errorf("%.40q has no number of slots", words[0])
	}
	slots, err := parseCount("the number of slots", words[1])
	return Entry{Name: words[0], Slots: slots}, cmp.Or(checkName("host", words[0]), err)
}

// readSlurm gives each node a slot for each of its tasks.
func readSlurm(nodes string) ([]Entry, error) {
	if !isLocal(nodes) {
		var stderr strings.Builder
		expand := exec.Command("scontrol", "show", "hostnames", nodes)
		expand.Stderr = &stderr
		names, err := expand.Output()
		if err != nil {
			return nil, fmt.Errorf("list the nodes: %w %s", err, stderr.String())
		}
		nodes = string(names)
	}
	entries, err := ParseList(nodes)
	if err != nil {
		return nil, err
	}
	return entries, setSlots(entries, os.Getenv("SLURM_TASKS_PER_NODE"))
}

// setSlots applies counts in Slurm's notation, where "4(x2),1" is 4, 4, 1.
func setSlots(entries []Entry, counts string) error {
	for run := range strings.FieldsSeq(strings.ReplaceAll(counts, ",", " ")) {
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
			entries[0].Slots = slots
			entries = entries[1:]
		}
	}
	return nil
}

// isLocal also knows the name that Slurm has for this host.
func isLocal(name string) bool {
	return launch.IsLocal(name) || name == os.Getenv("SLURMD_NODENAME")
}
