package abi

import (
	"strings"
	"testing"
)

func TestEveryConstructorWorksBetweenGoAndC(t *testing.T) {
	passMixed(t, "mixed_constructors", "gcgc", "cgcg", "gccg")
}

// Calls that find their partners through their arguments leave none of them waiting.
func TestABadArgumentFailsAGroupCallForItsPartners(t *testing.T) {
	program := build(t, "partners")
	for _, env := range [][]string{nil, {"METHANE_SHM=0", "METHANE_NETMOD=tcp"}} {
		pass(t, env, job(5, program, "told")...)
	}
	for _, call := range []string{"create_group", "from_group", "intercomm"} {
		for _, end := range []string{"frees", "finalizes", "dies"} {
			if call == "from_group" && end == "frees" { // it has no communicator
				continue
			}
			t.Run(call+"/"+end, func(t *testing.T) {
				t.Parallel()
				out, err := attempt(t, nil, installed("bin/mpiexec"), "-keep-going", "-n", "3", program, call, end)
				if (err != nil) != (end == "dies") || strings.Count(out, "the call failed\n") != 2 || strings.Contains(out, "not so") {
					t.Errorf("%v\n%s", err, out)
				}
			})
		}
	}
}
