package topology

func affinity() CPUSet { return nil }

// ChangeCore leaves it to the kernel.
func ChangeCore() {}

// SpreadOut does too.
func SpreadOut(int, int) {}
