package tests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/mpi"
)

// everyFeature runs each feature on short and long data, after a burst of large messages and before a spawn.
var everyFeature = ranks("everyFeature", func(ctx context.Context, world *mpi.Comm, args []string) {
	for _, size := range []int{8, 10 << 10, 70 << 10, 3 << 20} {
		check(testkit.Talk(ctx, world, size))
	}
	for _, n := range []int{1, 20, 1500, 40_000} {
		for i, feature := range features {
			check(feature(task{world, uint64(n + i), n, args[0]}, ctx))
		}
	}
	children := must(world.Spawn(ctx, 0, talkingChild.spawned(1)))
	check(testkit.Talk(ctx, children, 70<<10))
	check(children.Disconnect(ctx))
})

var talkingChild = ranks("talkingChild", func(ctx context.Context, world *mpi.Comm, _ []string) {
	parent := world.Session().Parent()
	check(testkit.Talk(ctx, parent, 70<<10))
	check(parent.Disconnect(ctx))
})

// The thresholds are set for the job's processes alone, since this one read its own when it started.
func TestAJobIsRightWithEveryThresholdAtABound(t *testing.T) {
	bounds := map[string][]string{}
	for _, s := range tune.Settings() {
		bounds["least"] = append(bounds["least"], s.Variable+"="+s.Least)
		bounds["most"] = append(bounds["most"], s.Variable+"="+s.Most)
	}
	for bound, env := range bounds {
		t.Run(bound, func(t *testing.T) { run(t, everyFeature.with(t.TempDir()).on(3), env...) })
		if !testing.Short() {
			t.Run(bound+"/tcp", func(t *testing.T) {
				run(t, everyFeature.with(t.TempDir()).on(3), slices.Concat(env, noSettings, []string{"METHANE_SHM=0", "METHANE_NETMOD=tcp"})...)
			})
		}
	}
}

// Each threshold is at its least, its most or its default, so that bounds which hold only together fail.
func TestAJobIsRightWithThresholdsAtMixedBounds(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs several whole jobs")
	}
	for seed := range testkit.Seeds(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var env []string
			for _, s := range tune.Settings() {
				env = append(env, s.Variable+"="+[]string{s.Least, s.Most, ""}[random.IntN(3)])
			}
			t.Log(env)
			run(t, everyFeature.with(t.TempDir()).on(2+random.IntN(3)), env...)
		})
	}
}

// Sizes and counts take odd values between their bounds, and each rank has its own where it may.
func TestAJobIsRightWithOddThresholdsThatDifferByRank(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs several whole jobs")
	}
	seeds := uint64(4)
	if testkit.Soaking() {
		seeds = 40
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			env := oddThresholds(random, true)
			if seed%4 == 3 {
				env = slices.Concat(env, noSettings, []string{"METHANE_SHM=0", "METHANE_NETMOD=tcp"})
			}
			program := everyFeature.with(t.TempDir())
			argv := program.on(1)
			for range 1 + random.IntN(4) {
				argv = slices.Concat(argv, []string{":", "env"}, oddThresholds(random, false), program.bare())
			}
			run(t, argv, env...)
		})
	}
}

// oddThresholds sets the sizes and counts that are shared, or those that are not. Each order of
// magnitude up to 16 MiB is as likely as the next.
func oddThresholds(random *rand.Rand, shared bool) (env []string) {
	for _, s := range tune.Settings() {
		if least, err := strconv.Atoi(s.Least); err == nil && s.Shared == shared {
			room := min(number(s.Most)-least, 1<<random.IntN(25))
			env = append(env, fmt.Sprint(s.Variable, "=", least+random.IntN(room+1)))
		}
	}
	return env
}
