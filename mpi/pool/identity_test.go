package pool

import "testing"

func TestAnotherProgramNeedsOnlyTheTypes(t *testing.T) {
	pool := identity{Program: "driver", In: 1, Out: 2, Function: "main.go:10", Turn: 3, Comm: "world"}
	for call, want := range map[identity]bool{
		{Program: "worker", In: 1, Out: 2, Function: "work.go:5"}: true,
		{Program: "worker", In: 2, Out: 1, Function: "work.go:5"}: false,
		{Program: "driver", In: 1, Out: 2, Function: "work.go:5"}: false,
	} {
		for _, cannotDrive := range []bool{false, true} {
			if got := call.serves(pool, cannotDrive); got != want {
				t.Errorf("%+v: got %v", call, got)
			}
		}
	}
}
