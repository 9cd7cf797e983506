package launch

import (
	"os"
	"slices"
)

// ManyHostsVar is set for the ranks of a launcher that has more than one host to place jobs on.
const ManyHostsVar = "METHANE_MANY_HOSTS"

// MayLeaveHost reports whether [Spawn] might start some of cmds on another host.
func MayLeaveHost(cmds []Cmd) bool {
	return os.Getenv(ManyHostsVar) != "" || slices.ContainsFunc(cmds, func(cmd Cmd) bool { return remoteHost(cmd) != "" })
}
