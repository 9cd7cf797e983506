package pmi

const retiredKey = "retired"

// Retire records that a rank is about to leave in good order.
func Retire(job Job) error {
	if !survivesDeaths(job) {
		return nil
	}
	return job.Put(retiredKey, "yes")
}

// Retired reports whether a rank that cannot be reached left in good order.
func Retired(job Job, rank int) bool {
	if !survivesDeaths(job) {
		return true // or this rank is about to be ended too
	}
	_, err := job.Get(rank, retiredKey)
	return err == nil
}

// survivesDeaths reports whether the job may run on after one of its ranks has died.
// The launchers that allow it show a Put without a barrier.
func survivesDeaths(job Job) bool {
	m, ok := job.(*member)
	if !ok {
		return false
	}
	switch link := m.process.link.(type) {
	case *client:
		return link.kind() == mpiexec
	case localLink:
		return true
	}
	return false
}
