package abi

import (
	"regexp"
	"testing"
)

func TestHangIsExplainedByTheNamesInC(t *testing.T) {
	out, _ := attempt(t, nil, job(2, "-timeout", "3", "-stats", build(t, "hang"))...)
	want := regexp.MustCompile(`rank 0 waits in MPI_Barrier on world \(.*s\)
mpiexec: rank 1 waits in MPI_Recv from 0 with tag 7 on world \(.*s\), and holds an unmatched message from 0 with tag 8 on world
mpiexec: a cycle of waits: 0 -> 1 -> 0
(?s:.*)\nSend +1 +4 `)
	if !want.MatchString(out) {
		t.Errorf("the job printed:\n%s", out)
	}
}
