package launch

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
)

// A Placement is where one rank runs, and what.
type Placement struct {
	Host    Host
	Program int
}

// A Placer chooses hosts. It must be safe for concurrent use.
type Placer interface {
	// Place returns the placement of each of a job's ranks. spawner is nil for the first job.
	Place(cmds []Cmd, spawner Host) ([]Placement, error)
	// Release frees the slots of a job that has ended.
	Release(placements []Placement)
	// Slots is how many ranks the hosts have room for.
	Slots() int
}

var hostname = sync.OnceValue(func() string {
	name, err := os.Hostname()
	if err != nil || name == "" {
		return "localhost"
	}
	return name
})

// IsLocal reports whether name is this host. It asks no resolver.
func IsLocal(name string) bool {
	name, self := strings.ToLower(name), strings.ToLower(hostname())
	return IsLoopback(name) || name == self || strings.HasPrefix(self, name+".") || strings.HasPrefix(name, self+".")
}

// IsLoopback reports whether name is what every host calls itself.
func IsLoopback(name string) bool {
	return strings.EqualFold(name, "localhost") || name == "127.0.0.1" || name == "::1"
}

// onlyLocal is the Placer that has no host but this one.
type onlyLocal struct{}

func (onlyLocal) Release([]Placement) {}
func (onlyLocal) Slots() int          { return 0 }

func (onlyLocal) Place(cmds []Cmd, _ Host) ([]Placement, error) {
	var placements []Placement
	for i, cmd := range cmds {
		if name := remoteHost(cmd); name != "" {
			return nil, fmt.Errorf("cannot reach host %q: to spawn on other hosts, start the program with Methane's mpiexec", name)
		}
		for range cmd.N {
			placements = append(placements, Placement{Local{}, i})
		}
	}
	return placements, nil
}

// remoteHost returns the first of a command's hosts that is not this one, or "".
func remoteHost(cmd Cmd) string {
	for _, entry := range cmd.Hosts {
		if name, _, _ := strings.Cut(entry, ":"); !IsLocal(name) && !IsLocal(entry) {
			return entry
		}
	}
	return ""
}

// ManyHostsVar is set for the ranks of a launcher that has more than one host to place jobs on.
const ManyHostsVar = "METHANE_MANY_HOSTS"

// MayLeaveHost reports whether [Spawn] might start some of cmds on another host.
func MayLeaveHost(cmds []Cmd) bool {
	return os.Getenv(ManyHostsVar) != "" || nameOtherHosts(cmds)
}

func nameOtherHosts(cmds []Cmd) bool {
	return slices.ContainsFunc(cmds, func(cmd Cmd) bool { return remoteHost(cmd) != "" })
}
