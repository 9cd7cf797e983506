// Package topology reports what this host lets a process use: cores and memory.
package topology

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
)

// Cores returns how many cores this process can keep busy: those in its
// affinity mask at start-up, or its cgroup's CPU quota, rounded up, if that is less.
var Cores = sync.OnceValue(func() int { return limitByQuota(os.DirFS("/"), runtime.NumCPU()) })

// limitByQuota lowers n to the tightest quota of the process's cgroups.
func limitByQuota(root fs.FS, n int) int {
	for _, group := range cgroups(root, "cpu") {
		var limit string
		if group.unified {
			limit = group.read("cpu.max")
		} else {
			limit = group.read("cpu.cfs_quota_us") + " " + group.read("cpu.cfs_period_us")
		}
		var quota, period int
		if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
			n = min(n, (quota+period-1)/period)
		}
	}
	return n
}

// SameCore returns the first of those that [SpreadOut] puts on one core with the i-th of n, and
// their number. n is more than cores.
func SameCore(i, n, cores int) (first, count int) {
	cores = max(cores, 1)
	firstOn := func(core int) int { return (core*n + cores - 1) / cores }
	core := i * cores / n
	return firstOn(core), firstOn(core+1) - firstOn(core)
}
