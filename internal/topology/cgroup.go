package topology

import (
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
)

type cgroup struct {
	root    fs.FS
	dir     string
	unified bool // version 2
}

// read returns a file's text. A missing file is empty, and so sets no limit.
func read(root fs.FS, name ...string) string {
	data, _ := fs.ReadFile(root, path.Join(name...))
	return string(data)
}

func (g cgroup) read(name string) string { return read(g.root, g.dir, name) }

// cgroups visits the process's group for a controller, and its ancestors. The walk
// ends at the mount's root, which is where a container sees its own group.
func cgroups(root fs.FS, controller string) iter.Seq[cgroup] {
	return func(yield func(cgroup) bool) {
		for line := range strings.Lines(read(root, "proc/self/cgroup")) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(fields) != 3 {
				continue
			}
			mount, unified := "sys/fs/cgroup", fields[1] == ""
			if !unified {
				if !slices.Contains(strings.Split(fields[1], ","), controller) {
					continue
				}
				mount = path.Join(mount, controller)
			}
			for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
				if !yield(cgroup{root, path.Join(mount, group), unified}) {
					return
				}
				if group == "/" {
					break
				}
			}
		}
	}
}
