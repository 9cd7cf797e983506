package topology

import (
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
		if got := limitByQuota(root, 16); got != c.want {
			t.Errorf("%s: %d cores, want %d", name, got, c.want)
		}
	}
}
