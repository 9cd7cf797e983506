package topology

import (
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"syscall"
)

// An Allowance is what one process may use of its host's cores.
type Allowance struct {
	CPUs   CPUSet
	Quotas []Quota `json:",omitempty"` // the outermost first
}

// A Quota limits the processor time of all the processes in a cgroup together.
type Quota struct {
	Group uint64 // the inode of its folder, which unlike its path is the same in every container
	Cores int    // rounded up
}

// Allowed returns this process's allowance.
func Allowed() Allowance {
	cpus := affinity()
	if cpus == nil {
		for core := range runtime.NumCPU() {
			cpus.add(core)
		}
	}
	return Allowance{cpus, ownQuotas()}
}

var ownQuotas = sync.OnceValue(func() []Quota { return quotas(hostFiles) })

func quotas(root fs.FS) (list []Quota) {
	for _, group := range slices.Backward(cgroups(root, "cpu")) {
		var limit string
		if group.unified {
			limit = group.read("cpu.max")
		} else if limit = group.read("cpu.cfs_quota_us"); limit != "-1\n" {
			limit += " " + group.read("cpu.cfs_period_us")
		}
		var quota, period int
		if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
			list = append(list, Quota{group.inode(), (quota + period - 1) / period})
		}
	}
	return list
}

// inode returns 0 if that cannot be seen. Such groups count as one.
func (g cgroup) inode() uint64 {
	if info, err := fs.Stat(g.root, g.dir); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return stat.Ino
		}
	}
	return 0
}
