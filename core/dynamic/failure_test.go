package dynamic_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/methane/methane/core/dynamic"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

func TestAGroupThatCannotBeginAnIntercommFailsTheOther(t *testing.T) {
	for _, c := range []struct {
		spoil        func(*mpi.Comm)
		ours, theirs error
	}{
		{func(half *mpi.Comm) { half.Revoke(nil) }, mpi.ErrRevoked, mpi.ErrRevoked},
		{func(half *mpi.Comm) { half.Close() }, mpi.ErrClosed, mpi.ErrArg},
	} {
		ctx, worlds := testkit.Context(t), testkit.Job(t, 4, nil)
		halves := make([]*mpi.Comm, len(worlds))
		testkit.Each(t, worlds, func(rank int, world *mpi.Comm) (err error) {
			halves[rank], err = world.Split(ctx, rank%2, 0)
			return err
		})
		c.spoil(halves[0])
		c.spoil(halves[2])
		testkit.Each(t, halves, func(rank int, half *mpi.Comm) error {
			want := []error{c.ours, c.theirs}[rank%2]
			if _, err := half.Intercomm(ctx, 0, worlds[rank], 1-rank%2, 0); !errors.Is(err, want) {
				return errors.Join(fmt.Errorf("want %w", want), err)
			}
			return nil
		})
	}
}

// The child runs this test too. It has nothing left to talk through, so it answers in a file.
func TestAChildIsConnectedUntilItClosesItsLastCommunicator(t *testing.T) {
	ctx := testkit.Context(t)
	s := testkit.Must(mpi.Open(ctx, nil))
	defer s.Close(ctx)
	if parent := s.Parent(); parent != nil {
		merged := testkit.Must(parent.Merge(ctx, true))
		disconnected := parent.Disconnect(ctx)
		before := dynamic.OpenConnections()
		closed := merged.Close()
		answer := fmt.Appendln(nil, disconnected, before, closed, dynamic.OpenConnections())
		if err := os.WriteFile(os.Getenv("ANSWER"), answer, 0o600); err != nil {
			t.Error(err)
		}
		return
	}
	name := filepath.Join(t.TempDir(), "answer")
	cmd := mpi.Cmd{Args: []string{"-test.run=^" + t.Name() + "$"}, Env: []string{"ANSWER=" + name}, N: 1}
	child := testkit.Must(s.World().Spawn(ctx, 0, cmd))
	testkit.Must(child.Merge(ctx, false))
	var answer []byte
	testkit.Eventually(func() bool {
		answer, _ = os.ReadFile(name)
		return len(answer) > 0
	})
	if want := "<nil> 1 <nil> 0\n"; string(answer) != want {
		t.Errorf("got %q, want %q", answer, want)
	}
}
