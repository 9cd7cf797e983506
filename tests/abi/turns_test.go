package abi

import "testing"

func TestACollectiveWithABadArgumentKeepsItsTurn(t *testing.T) {
	argv := job(3, build(t, "turns"))
	pass(t, nil, argv...)
	pass(t, []string{"METHANE_SHM=0", "METHANE_NETMOD=tcp"}, argv...)
}
