package rdma

// CanLock has nothing to check, as macOS has no RDMA devices.
func CanLock(int) error { return nil }
