// Package topology reports what this host lets a process use: cores and memory.
package topology

import (
	"runtime"
	"sync"
)

// Cores returns how many cores this process can keep busy: those in its
// affinity mask, or its cgroup's CPU quota, rounded up, if that is less.
var Cores = sync.OnceValue(func() int { return Divide([]Allowance{Allowed()}).Cores })

// A Division says how the ranks on a host share its cores.
type Division struct {
	// Cores is how many they can keep busy. If some of them must take turns, it leaves out the cores
	// that the others have to spare. So it is less than the number of ranks exactly in that case.
	Cores int
	// Shares has each rank's part: its cores, divided among the ranks that may use any of them.
	Shares []int
}

// Divide takes the allowance of each rank on a host.
func Divide(ranks []Allowance) Division {
	all := capacityUnder(ranks, 0)
	d := Division{Cores: all.cores, Shares: make([]int, len(ranks))}
	if all.running < len(ranks) {
		d.Cores = all.running
	}
	alike := map[string]int{} // most ranks have the same set, or else are few to a core
	for _, rank := range ranks {
		alike[string(rank.CPUs)]++
	}
	for i, rank := range ranks {
		rivals := 0
		for set, count := range alike {
			if rank.CPUs.Overlaps(CPUSet(set)) {
				rivals += count
			}
		}
		d.Shares[i] = min(rank.CPUs.count(), all.cores) / max(rivals, 1)
		for _, quota := range rank.Quotas {
			d.Shares[i] = min(d.Shares[i], quota.Cores)
		}
	}
	return d
}

// Unbound reports whether this process may use all the cores of its host's ranks, and so may
// [SpreadOut] over them. One that is bound to some has been given its place.
func Unbound(hostCores int) bool { return runtime.NumCPU() >= hostCores }

// Procs returns the GOMAXPROCS for a rank with the given share of the cores. With one P, its
// background progress would wait for preemption.
func Procs(share int) int { return max(2, share) }

// A capacity is how many of some ranks can run at once, and how many cores their threads can use.
type capacity struct{ running, cores int }

func (c capacity) plus(d capacity) capacity {
	return capacity{c.running + d.running, c.cores + d.cores}
}

func (c capacity) within(d capacity) capacity {
	return capacity{min(c.running, d.running), min(c.cores, d.cores)}
}

// capacityUnder applies the quotas from the given depth on, to ranks that have those before it in common.
func capacityUnder(ranks []Allowance, depth int) capacity {
	var unlimited []Allowance
	groups := map[Quota][]Allowance{}
	for _, rank := range ranks {
		if depth < len(rank.Quotas) {
			groups[rank.Quotas[depth]] = append(groups[rank.Quotas[depth]], rank)
		} else {
			unlimited = append(unlimited, rank)
		}
	}
	sum := capacityOfSets(unlimited)
	if len(groups) == 0 {
		return sum
	}
	for quota, members := range groups {
		sum = sum.plus(capacityUnder(members, depth+1).within(capacity{quota.Cores, quota.Cores}))
	}
	return sum.within(capacityOfSets(ranks))
}

// capacityOfSets goes by affinity alone. The ranks that can run at once are a maximum matching
// of ranks to cores, which it finds by augmenting paths.
func capacityOfSets(ranks []Allowance) (c capacity) {
	var union CPUSet
	for _, rank := range ranks {
		for core := range rank.CPUs.all() {
			union.add(core)
		}
	}
	holders, tried := make([]CPUSet, 8*len(union)), make([]bool, 8*len(union))
	var place func(rank CPUSet) bool
	place = func(rank CPUSet) bool {
		for core := range rank.all() {
			if holders[core] == nil {
				holders[core] = rank
				return true
			}
		}
		for core := range rank.all() {
			if tried[core] {
				continue
			}
			tried[core] = true
			if place(holders[core]) {
				holders[core] = rank
				return true
			}
		}
		return false
	}
	for _, rank := range ranks {
		if place(rank.CPUs) { // after a failure, the cores that were tried still lead nowhere
			c.running++
			clear(tried)
		}
	}
	c.cores = union.count()
	return c
}

// SameCore returns the first of those that [SpreadOut] puts on one core with the i-th of n, and
// their number. n is more than cores.
func SameCore(i, n, cores int) (first, count int) {
	cores = max(cores, 1)
	firstOn := func(core int) int { return (core*n + cores - 1) / cores }
	core := i * cores / n
	return firstOn(core), firstOn(core+1) - firstOn(core)
}
