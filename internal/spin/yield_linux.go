package spin

import (
	"golang.org/x/sys/unix"
)

// YieldCore lets another process run on this core. The goroutine keeps its P:
// handing that over would wake yet another thread on a host that is already full.
func YieldCore() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
