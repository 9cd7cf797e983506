// Package spin has the processor and scheduler hints that busy-waiting on shared
// memory needs, and that Go does not export.
package spin

import "time"

var processStart = time.Now()

// Clock returns the time since the process started, for half the cost of time.Now.
func Clock() time.Duration { return time.Since(processStart) }

// Pause tells the processor that this is a spin loop.
func Pause()
