package topology

// ChangeCore leaves it to the kernel.
func ChangeCore() {}

// SpreadOut does too.
func SpreadOut(int, int) {}
