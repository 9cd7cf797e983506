package spin

import "runtime"

// YieldCore can only let another goroutine run here.
func YieldCore() { runtime.Gosched() }

// ChangeCore leaves it to the kernel.
func ChangeCore() {}

// SpreadOut does too.
func SpreadOut(int, int) {}
