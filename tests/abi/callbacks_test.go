package abi

import "testing"

func TestCallbacksRunWhereTheThreadLevelSays(t *testing.T) {
	program := build(t, "callbacks")
	for _, level := range []string{"single", "funneled", "serialized", "multiple"} {
		t.Run(level, func(t *testing.T) { pass(t, nil, job(3, program, t.TempDir(), level)...) })
	}
	t.Run("single over tcp", func(t *testing.T) {
		pass(t, []string{"METHANE_SHM=0", "METHANE_NETMOD=tcp"}, job(3, program, t.TempDir(), "single")...)
	})
}
