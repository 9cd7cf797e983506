package tests

import (
	"context"
	"strings"
	"testing"

	"github.com/methane/methane/mpi"
)

var tunedApart = ranks("tunedApart", func(ctx context.Context, world *mpi.Comm, args []string) {
	peer := 1 - world.Rank()
	_, err := mpi.Sendrecv(ctx, world, []int{1}, peer, []int{0}, peer, 0)
	if args[0] == "local" {
		check(err)
		return
	}
	expectError(err, mpi.ErrTransport)
	expect(strings.Contains(err.Error(), args[1]), "%q does not name %s", err, args[1])
	expect(len(world.Failed()) == 0, "%v count as dead", world.Failed())
})

func TestRanksThatDifferInASharedThresholdRefuseEachOther(t *testing.T) {
	for kind, variable := range map[string]string{"shared": "METHANE_TUNE_MEET_PAIRS", "local": "METHANE_TUNE_QUERY_AGE"} {
		program := tunedApart.with(kind, variable)
		run(t, append(append(program.on(1), ":", "-n", "1", "env", variable+"=7"), program.bare()...))
	}
}
