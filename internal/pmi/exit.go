package pmi

import (
	"context"
	"strconv"
)

// Where a job may outlive one of its ranks, the others can ask the launcher what has become of it.

const finalizedKey = "finalized"

// exitedKey is set by the server, once the rank's process has ended or its host is lost.
func exitedKey(rank int) string { return "methane-exited-" + strconv.Itoa(rank) }

// RecordFinalized records that a rank is about to leave in good order.
func RecordFinalized(job Job) error {
	if !survivesDeaths(job) {
		return nil
	}
	return job.Put(finalizedKey, "yes")
}

// Finalized reports whether a rank that cannot be reached left in good order.
func Finalized(job Job, rank int) bool {
	if !survivesDeaths(job) {
		return true // or this rank is about to be ended too
	}
	_, err := job.Get(rank, finalizedKey)
	return err == nil
}

// Exits returns a way to ask whether the launcher has seen the end of a rank, or nil if it would
// not tell. Where it would, [Finalized] is the rank's own word.
func Exits(job Job) func(rank int) bool {
	if !survivesDeaths(job) {
		return nil
	}
	return func(rank int) bool {
		c := clientOf(job)
		if c == nil { // the ranks are in this process
			return false
		}
		_, err := c.getRaw(context.Background(), exitedKey(rank))
		return err == nil
	}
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
