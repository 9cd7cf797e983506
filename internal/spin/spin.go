// Package spin has the processor and scheduler hints that busy-waiting on shared
// memory needs, and that Go does not export.
package spin

import (
	"time"

	"golang.org/x/sys/unix"
)

var processStart = time.Now()

// Clock returns the time since the process started, for half the cost of time.Now.
func Clock() time.Duration { return time.Since(processStart) }

// Pause tells the processor that this is a spin loop.
func Pause()

// ProcessorTime returns what the process's threads have used. It is a system call.
func ProcessorTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) // every system has this clock
	return time.Duration(used.Nano())
}
