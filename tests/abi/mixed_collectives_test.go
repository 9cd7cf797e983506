package abi

import "testing"

func TestEveryCollectiveWorksBetweenGoAndC(t *testing.T) {
	passMixed(t, "mixed_collectives", "gc", "cg", "gcc", "cgg")
}
