package pmi

import "strconv"

func gaveUpKey(on int) string { return "gave-up-on-" + strconv.Itoa(on) }

// GiveUp records why this rank will never connect to another, where the launcher can pass that on.
func GiveUp(job Job, on int, reason string) error {
	if !survivesDeaths(job) {
		return nil
	}
	return job.Put(gaveUpKey(on), reason)
}

// GaveUp returns the reason for which a rank has given up on this one, or "".
func GaveUp(job Job, rank int) string {
	if !survivesDeaths(job) {
		return ""
	}
	reason, _ := job.Get(rank, gaveUpKey(job.Rank())) // it fails if there is none
	return reason
}
