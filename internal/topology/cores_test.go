package topology

import (
	"io/fs"
	"slices"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestQuotaLimitsCores(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no cgroup": {nil, 16},
		"unlimited": {map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/cpu.max": "max 100000\n"}, 16},
		"rounds up": {map[string]string{"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "250000 100000\n"}, 3},
		"an ancestor is tighter": {map[string]string{
			"proc/self/cgroup":          "0::/a/b\n",
			"sys/fs/cgroup/a/b/cpu.max": "800000 100000\n",
			"sys/fs/cgroup/a/cpu.max":   "200000 100000\n",
		}, 2},
		"version 1 in a container": {map[string]string{
			"proc/self/cgroup":                    "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
		}, 1},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := Divide([]Allowance{{span(0, 16), quotas(root)}}).Cores; got != c.want {
			t.Errorf("%s: %d cores, want %d", name, got, c.want)
		}
	}
}

func span(first, end int) (set CPUSet) {
	for core := first; core < end; core++ {
		set.add(core)
	}
	return set
}

func TestQuotasNameTheirGroupsFromTheOutsideIn(t *testing.T) {
	root := fstest.MapFS{
		"proc/self/cgroup":               {Data: []byte("0::/job/rank\n")},
		"sys/fs/cgroup/job":              {Mode: fs.ModeDir, Sys: &syscall.Stat_t{Ino: 7}},
		"sys/fs/cgroup/job/cpu.max":      {Data: []byte("400000 100000\n")},
		"sys/fs/cgroup/job/rank":         {Mode: fs.ModeDir, Sys: &syscall.Stat_t{Ino: 9}},
		"sys/fs/cgroup/job/rank/cpu.max": {Data: []byte("100000 100000\n")},
	}
	if got, want := quotas(root), []Quota{{7, 4}, {9, 1}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRanksDivideTheCores(t *testing.T) {
	on := func(first, end int, quotas ...Quota) Allowance { return Allowance{span(first, end), quotas} }
	each := func(n int, rank func(i int) Allowance) (ranks []Allowance) {
		for i := range n {
			ranks = append(ranks, rank(i))
		}
		return ranks
	}
	job := Quota{100, 2}
	own := func(i int) Quota { return Quota{uint64(i), 1} }
	for name, c := range map[string]struct {
		ranks  []Allowance
		cores  int
		shares []int // repeated as needed
	}{
		"unbound":                      {each(4, func(int) Allowance { return on(0, 16) }), 16, []int{4}},
		"unbound and too many":         {each(4000, func(int) Allowance { return on(0, 256) }), 256, []int{0}},
		"one to a core":                {each(256, func(i int) Allowance { return on(i, i+1) }), 256, []int{1}},
		"two to a core":                {each(8, func(i int) Allowance { return on(i%4, i%4+1) }), 4, []int{0}},
		"all on one core":              {each(3, func(int) Allowance { return on(9, 10) }), 1, []int{0}},
		"two to a socket":              {each(4, func(i int) Allowance { return on(i%2*8, i%2*8+8) }), 16, []int{4}},
		"unequal parts":                {[]Allowance{on(0, 8), on(8, 9)}, 9, []int{8, 1}},
		"two collide and one has room": {[]Allowance{on(0, 1), on(0, 1), on(1, 9)}, 2, []int{0, 0, 8}},
		"the first must move aside":    {[]Allowance{on(0, 3), on(0, 2), on(0, 1)}, 3, []int{1, 0, 0}},
		"one quota for all":            {each(4, func(i int) Allowance { return on(i, i+1, job) }), 2, []int{1}},
		"a quota for each":             {each(4, func(i int) Allowance { return on(0, 16, own(i)) }), 4, []int{1}},
		"a quota for each, within one": {each(4, func(i int) Allowance { return on(0, 16, job, own(i)) }), 2, []int{0}},
		"a quota for each, one core":   {each(4, func(i int) Allowance { return on(0, 1, own(i)) }), 1, []int{0}},
	} {
		want := slices.Repeat(c.shares, len(c.ranks)/len(c.shares))
		if got := Divide(c.ranks); got.Cores != c.cores || !slices.Equal(got.Shares, want) {
			t.Errorf("%s: %d cores in shares of %v, want %d and %v", name, got.Cores, got.Shares, c.cores, c.shares)
		}
	}
}
