package launch

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
)

// A Placer chooses hosts. It must be safe for concurrent use.
type Placer interface {
	// Place returns the host of each of a job's ranks. spawner is nil for the first job.
	Place(cmds []Cmd, spawner Host) ([]Host, error)
	// Release frees the slots of a job that has ended.
	Release(hosts []Host)
	// Slots is how many ranks the hosts have room for.
	Slots() int
}

var hostname = sync.OnceValue(func() string {
	name, _ := os.Hostname()
	return cmp.Or(name, "localhost")
})

// IsLocal reports whether name is this host. It asks no resolver.
func IsLocal(name string) bool {
	// Either name may lack the other's domain.
	given, own := strings.ToLower(name)+".", strings.ToLower(hostname())+"."
	return IsLoopback(name) || strings.HasPrefix(own, given) || strings.HasPrefix(given, own)
}

// IsLoopback reports whether name is what every host calls itself.
func IsLoopback(name string) bool {
	return strings.EqualFold(name, "localhost") || name == "127.0.0.1" || name == "::1"
}

// onlyLocal is the Placer that has no host but this one.
type onlyLocal struct{}

func (onlyLocal) Release([]Host) {}
func (onlyLocal) Slots() int     { return 0 }

func (onlyLocal) Place(cmds []Cmd, _ Host) (hosts []Host, _ error) {
	if name := otherHost(cmds); name != "" {
		return nil, fmt.Errorf("cannot reach host %q: "+
			"to spawn on other hosts, start the program with Methane's mpiexec", name)
	}
	for _, cmd := range cmds {
		hosts = append(hosts, slices.Repeat([]Host{Local{}}, cmd.N)...)
	}
	return hosts, nil
}

// otherHost returns the first of the commands' hosts that is not this one, or "".
func otherHost(cmds []Cmd) string {
	for _, cmd := range cmds {
		for _, entry := range cmd.Hosts {
			if name, _, _ := strings.Cut(entry, ":"); !IsLocal(name) && !IsLocal(entry) {
				return entry
			}
		}
	}
	return ""
}

// ManyHostsVar is set for the ranks of a launcher that has more than one host to place jobs on.
const ManyHostsVar = "METHANE_MANY_HOSTS"

// MayLeaveHost reports whether [Spawn] might start some of cmds on another host.
func MayLeaveHost(cmds []Cmd) bool {
	return os.Getenv(ManyHostsVar) != "" || otherHost(cmds) != ""
}
