package topology

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
)

// CheckRoom fails with fault.NoMemory if this process cannot take size more bytes. Going
// past what there is brings the OOM killer or a fatal error, never one that can be handled.
func CheckRoom(size int) error {
	if size >= tune.LargeAllocation {
		if room := MemoryHeadroom(); int64(size) > room {
			return fault.NoMemory.Errorf("%d bytes wanted, %d available", size, room)
		}
	}
	return nil
}

// MemoryHeadroom returns how many more bytes this process can take before the
// host, or one of its cgroups, would have to kill something.
func MemoryHeadroom() int64 { return headroom(hostFiles) }

func headroom(root fs.FS) int64 {
	room := int64(1 << 40) // where the kernel does not say
	if kib, ok := number(read(root, "proc/meminfo"), "MemAvailable:"); ok {
		room = kib << 10
	}
	for _, group := range cgroups(root, "memory") {
		limitFile, usageFile, prefix := "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
		if group.unified {
			limitFile, usageFile, prefix = "memory.max", "memory.current", ""
		}
		limit, limited := number(group.read(limitFile), "")
		if !limited {
			continue
		}
		used, _ := number(group.read(usageFile), "")
		// The kernel drops cached files before it kills.
		stat := group.read("memory.stat")
		active, _ := number(stat, prefix+"active_file ")
		inactive, _ := number(stat, prefix+"inactive_file ")
		room = min(room, limit-max(0, used-active-inactive))
	}
	return max(0, room)
}

// number returns the integer that follows a label at the start of a line.
func number(text, label string) (n int64, ok bool) {
	for line := range strings.Lines(text) {
		if rest, found := strings.CutPrefix(line, label); found {
			_, err := fmt.Sscan(rest, &n)
			return n, err == nil
		}
	}
	return 0, false
}
