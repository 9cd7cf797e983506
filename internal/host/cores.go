// Package host reports what this machine lets a process use.
package host

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Cores returns how many cores this process can keep busy: those in its
// affinity mask at start-up, or its cgroup's CPU quota, rounded up, if that is less.
func Cores() int { return cores() }

var cores = sync.OnceValue(func() int { return limitByQuota(os.DirFS("/"), runtime.NumCPU()) })

// limitByQuota lowers n to the tightest quota of the process's cgroup and its
// ancestors. The walk ends at the mount's root, which is where a container sees
// its own group.
func limitByQuota(root fs.FS, n int) int {
	read := func(name ...string) string {
		data, _ := fs.ReadFile(root, path.Join(name...)) // a missing file sets no limit
		return string(data)
	}
	for line := range strings.Lines(read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		unified := fields[1] == ""
		if !unified && !slices.Contains(strings.Split(fields[1], ","), "cpu") {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			var limit string
			if unified {
				limit = read("sys/fs/cgroup", group, "cpu.max")
			} else {
				limit = read("sys/fs/cgroup/cpu", group, "cpu.cfs_quota_us") + " " + read("sys/fs/cgroup/cpu", group, "cpu.cfs_period_us")
			}
			var quota, period int
			if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
				n = min(n, (quota+period-1)/period)
			}
			if group == "/" {
				break
			}
		}
	}
	return n
}
