package tests

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

var talking = ranks("talking", func(ctx context.Context, world *mpi.Comm, _ []string) { check(testkit.Talk(ctx, world, 8)) })

func TestASiteSettingThatCannotBeServedStopsOnlyJobsThatNeedIt(t *testing.T) {
	for _, setting := range []string{"FI_PROVIDER=pigeon", "UCX_TLS=pigeon"} {
		env := append(slices.Clone(noSettings), setting)
		if out := run(t, talking.on(3), env...); strings.Count(out, "\n") != 1 || !strings.Contains(out, "pigeon") {
			t.Errorf("%s should give one warning:\n%s", setting, out)
		}
		if out := prepare(t, talking.on(2), append(env, "METHANE_SHM=0")...).start().exits(1); !strings.Contains(out, "pigeon") {
			t.Errorf("%s:\n%s", setting, out)
		}
	}
}

func TestAThresholdThatCannotBeUsedStopsTheJob(t *testing.T) {
	for setting, want := range map[string]string{
		"METHANE_TUNE_PACK_TRIAL_PERIOD=3": `METHANE_TUNE_PACK_TRIAL_PERIOD is "3", and must be a whole number from 64 to`,
		"METHANE_TUNE_PACK_TRAIL_PERIOD=3": "METHANE_TUNE_PACK_TRAIL_PERIOD names no threshold",
	} {
		name, value, _ := strings.Cut(setting, "=")
		// The ranks refuse it if only they have it, and otherwise mpiexec does.
		for code, job := range map[int]*process{1: prepare(t, talking.on(2, "-genv", name, value)), 2: prepare(t, talking.on(2), setting)} {
			if out := job.start().exits(code); !strings.Contains(out, want) {
				t.Errorf("%s:\n%s", setting, out)
			}
		}
	}
}
