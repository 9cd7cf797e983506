package testkit

// Seeds is Repeats for a test that chooses the transport for each seed. The count does not depend
// on that choice, so the processes of mpitest.Exec, which inherit it, still come to their seed.
func Seeds(full int) uint64 {
	if Soaking() {
		return uint64(full)
	}
	return uint64(Repeats(full))
}
