package topology

import (
	"testing"
	"testing/fstest"
)

func TestHeadroomIsTheTightestLimit(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no cgroup": {nil, 8 << 10},
		"unlimited": {map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"}, 8 << 10},
		"version 2, limited by the parent": {map[string]string{
			"proc/self/cgroup":               "0::/a/b\n",
			"sys/fs/cgroup/a/memory.max":     "5000\n",
			"sys/fs/cgroup/a/memory.current": "4000\n",
			"sys/fs/cgroup/a/memory.stat":    "inactive_file 200\nactive_file 100\n",
		}, 1300},
		"version 1, over its limit": {map[string]string{
			"proc/self/cgroup":                           "4:memory:/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "5100\n",
		}, 0},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99 kB\nMemAvailable:   8 kB\n")}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := headroom(root); got != c.want {
			t.Errorf("%s: headroom %d, want %d", name, got, c.want)
		}
	}
}
