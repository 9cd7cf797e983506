package mpitest_test

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

const hangVar = "MPITEST_HANG"

func hang(t testing.TB, c *mpi.Comm) {
	if c.Rank() == 2 {
		<-t.Context().Done()
		return
	}
	_, err := mpi.Recv(t.Context(), c, make([]int, 1), 1-c.Rank(), 7)
	t.Log(err)
}

var explanation = regexp.MustCompile(`(?m)the ranks did not finish in time
 *mpitest: rank 0 waits in Recv from 1 with tag 7 on world at hang_test.go:22 \(.*s\)
 *mpitest: rank 1 waits in Recv from 0 with tag 7 on world at hang_test.go:22 \(.*s\)
 *mpitest: rank 2 is outside MPI at hang_test.go:19
 *mpitest: a cycle of waits: 0 -> 1 -> 0$`)

func TestHangIsExplainedBeforeTheTimeout(t *testing.T) {
	for name, run := range map[string]func(*testing.T, int, func(testing.TB, *mpi.Comm)){"Run": mpitest.Run, "Exec": mpitest.Exec} {
		t.Run(name, func(t *testing.T) {
			if os.Getenv(hangVar) != "" {
				run(t, 3, hang)
				return
			}
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			child := exec.CommandContext(ctx, os.Args[0], "-test.run="+t.Name(), "-test.timeout=6s")
			child.Env = append(os.Environ(), hangVar+"=1")
			if out, err := child.CombinedOutput(); err == nil || !explanation.Match(out) {
				t.Errorf("%v:\n%s", err, out)
			}
		})
	}
}
