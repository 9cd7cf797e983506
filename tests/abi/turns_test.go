package abi

import "testing"

func TestACollectiveWithABadArgumentKeepsItsTurn(t *testing.T) {
	argv := job(3, build(t, "turns"))
	pass(t, nil, argv...)
	pass(t, []string{"METHANE_SHM=0", "METHANE_NETMOD=tcp"}, argv...)
}

func TestAnyCallMayFollowACollectiveWithABadArgument(t *testing.T) {
	argv := append(job(4, build(t, "turns_mixed")), "40")
	pass(t, nil, argv...)
	pass(t, []string{"METHANE_CHECK=1"}, argv...)
	pass(t, []string{"METHANE_SHM=0", "METHANE_NETMOD=tcp"}, argv...)
}
