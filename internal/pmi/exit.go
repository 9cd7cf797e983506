package pmi

import (
	"context"
	"strconv"
)

// Where a job may outlive one of its ranks, the others can ask the launcher what has become of
// it. The answers are ordinary PMI values, which these launchers show without a barrier.

const finalizedKey = "finalized"

// exitedKey is set by the server, once the rank's process has ended or its host is lost.
func exitedKey(rank int) string { return "methane-exited-" + strconv.Itoa(rank) }

func gaveUpKey(on int) string { return "gave-up-on-" + strconv.Itoa(on) }

// A Status publishes and looks up what has become of a job's ranks.
type Status struct{ job Job }

// StatusOf returns nil if the launcher ends the whole job when one rank dies, and so keeps no status.
func StatusOf(job Job) *Status {
	if m, ok := job.(*member); ok {
		if _, local := m.link.(localLink); local || clientOf(job, mpiexec) != nil {
			return &Status{job}
		}
	}
	return nil
}

// RecordFinalized records that this rank is about to leave in good order, if the job has a [Status].
func RecordFinalized(job Job) error {
	if StatusOf(job) == nil {
		return nil
	}
	return job.Put(finalizedKey, "yes")
}

// Finalized reports whether a rank has called [RecordFinalized].
func (s *Status) Finalized(rank int) bool {
	_, err := s.job.Get(rank, finalizedKey)
	return err == nil
}

// Exited reports whether the launcher has seen a rank's process end, or has lost its host.
func (s *Status) Exited(rank int) bool {
	c := clientOf(s.job)
	if c == nil { // the ranks are in this process
		return false
	}
	_, err := c.getRaw(context.Background(), exitedKey(rank))
	return err == nil
}

// GiveUp records why this rank will never connect to another.
func (s *Status) GiveUp(on int, reason string) error { return s.job.Put(gaveUpKey(on), reason) }

// GaveUp returns the reason for which a rank has given up on this one, or "".
func (s *Status) GaveUp(rank int) string {
	reason, _ := s.job.Get(rank, gaveUpKey(s.job.Rank())) // it fails if there is none
	return reason
}
