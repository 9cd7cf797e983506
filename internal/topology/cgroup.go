package topology

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

type cgroup struct {
	root    fs.FS
	dir     string
	unified bool // version 2
}

func (g cgroup) read(name string) string { return read(g.root, g.dir, name) }

// cgroups returns the process's group for a controller, and its ancestors. The walk
// ends at the mount's root, which is where a container sees its own group.
func cgroups(root fs.FS, controller string) (groups []cgroup) {
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":") // after the hierarchy's number
		controllers, group, ok := strings.Cut(line, ":")
		mount, unified := "sys/fs/cgroup", controllers == ""
		if !unified {
			ok = slices.Contains(strings.Split(controllers, ","), controller)
			mount = path.Join(mount, controller)
		}
		for group = path.Join("/", group); ok; group = path.Dir(group) {
			groups = append(groups, cgroup{root, path.Join(mount, group), unified})
			ok = group != "/"
		}
	}
	return groups
}
