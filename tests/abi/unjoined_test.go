package abi

import "testing"

// Under METHANE_CHECK every collective starts with an exchange among all ranks, so one that is
// skipped waits for the others too.
func TestFinalizeDoesNotWaitForEverToTellOfABadCollective(t *testing.T) {
	pass(t, []string{"METHANE_CHECK=1"}, job(2, build(t, "unjoined"))...)
}
