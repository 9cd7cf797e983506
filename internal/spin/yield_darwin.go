package spin

import "runtime"

// YieldCore can only let another goroutine run here.
func YieldCore() { runtime.Gosched() }
