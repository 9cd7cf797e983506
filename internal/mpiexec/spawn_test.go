package mpiexec

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// withAndWithoutLauncher runs f with a way to prepare a one-rank job in a role.
func withAndWithoutLauncher(t *testing.T, f func(t *testing.T, parent func(env string, role ...string) *trial, bare bool)) {
	t.Parallel()
	for name, prefix := range map[string][]string{
		"bare":    {self, "rank"},
		"mpiexec": {self, "mpiexec", self, "rank"},
		"agent":   {self, "mpiexec", "-host", "far", self, "rank"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f(t, func(env string, role ...string) *trial {
				r := prepare(t, slices.Concat([]string{"sh", "-c", `ulimit -n 128 && exec "$@"`, "-"}, prefix, role)...)
				r.Env = append(r.Env, strings.Fields(env)...)
				return r
			}, name == "bare")
		})
	}
}

func TestSpawnedJobKnowsItsParent(t *testing.T) {
	withAndWithoutLauncher(t, func(t *testing.T, parent func(string, ...string) *trial, _ bool) {
		const children = "0/2 local 2 from a port,1/2 local 2 from a port"
		parent("", "spawn", "exchange").succeed(children)

		dir := t.TempDir()
		want := digest(awkward, func(name string) string {
			return map[string]string{"VAR0": strings.Join(awkward, ""), "VAR1": "inherited", "PWD": dir}[name]
		})
		parent("VAR0=overridden VAR1=inherited IN="+dir, append([]string{"spawn", "digest"}, awkward...)...).succeed(want + "," + want)
	})
}

func TestSpawnErrorsNameTheCause(t *testing.T) {
	withAndWithoutLauncher(t, func(t *testing.T, parent func(string, ...string) *trial, bare bool) {
		unreachable := "Connection refused"
		if bare {
			unreachable = "start the program with Methane's mpiexec"
		}
		for env, cause := range map[string]string{"PROGRAM=no-such-program": "no-such-program", "IN=/no/such": "/no/such", "ON=refuses": unreachable} {
			if o := parent(env, "spawn", "exchange").finish(); o.code != 0 || o.stderr != "" || !strings.Contains(o.stdout, cause) {
				t.Errorf("with %s: want an error with %q, got %s", env, cause, o)
			}
		}
	})
}

func TestChildFailureSparesTheParent(t *testing.T) {
	withAndWithoutLauncher(t, func(t *testing.T, parent func(string, ...string) *trial, bare bool) {
		code := 7
		if bare {
			code = 0
		}
		o := parent("TELL=1", "spawn", "fail", "abort", writeFile(t, "")).failWith(code, "the matrix is singular")
		if !strings.Contains(o.stdout, "the matrix is singular") {
			t.Errorf("the parent was not told: %s", o)
		}
	})
}

func TestKilledChildIsNoFailure(t *testing.T) {
	withAndWithoutLauncher(t, func(t *testing.T, parent func(string, ...string) *trial, _ bool) {
		r := parent("KILL=1", "spawn", "idle")
		input := must(r.StdinPipe())
		pids := r.start().awaitPIDs(2)
		check(input.Close())
		r.succeed("")
		expectGone(t, pids)
	})
}

func TestChildrenOutliveTheirParent(t *testing.T) {
	withAndWithoutLauncher(t, func(_ *testing.T, parent func(string, ...string) *trial, _ bool) {
		parent("", "orphan").succeed("sibling 0,sibling 1")
	})
}

func TestSpawnCyclesLeakNothing(t *testing.T) {
	cycles := "1000"
	if testing.Short() {
		cycles = "60"
	}
	withAndWithoutLauncher(t, func(_ *testing.T, parent func(string, ...string) *trial, _ bool) {
		parent("", "cycle", cycles).succeed("")
	})
}

func TestNestedSpawnOnNamedHosts(t *testing.T) {
	t.Parallel()
	r := launcher(t, ranks(1, "spawn", "spawn", "exchange"))
	r.Env = append(r.Env, "ON=one two")
	r.succeed("0/2 local 1 from a port,0/2 local 1 from a port,1/2 local 1 from a port,1/2 local 1 from a port")
}

func TestSpawnsRunBesideEachOtherAndABarrier(t *testing.T) {
	t.Parallel()
	launcher(t, ranks(2, "spawn-all")).failWith(5, "spawned")
}

func TestInterruptReachesSpawnedRanks(t *testing.T) {
	t.Parallel()
	r := launcher(t, ranks(1, "spawn", "trap", "calm")).start()
	r.awaitPIDs(2)
	check(r.Process.Signal(unix.SIGINT))
	if o := r.finish(); o.code != 130 || o.sorted() != "clean,clean,interrupt,interrupt" {
		t.Error(o)
	}
}

func TestRanksKnowWhetherSpawnsMayLeaveTheHost(t *testing.T) {
	t.Parallel()
	const script = "echo ${METHANE_MANY_HOSTS:-0}"
	launcher(t, shell("-n 1", script)).succeed("0")
	launcher(t, shell("-n 1 -hosts localhost,far", script)).succeed("1")
}

func TestAnotherLibrarysJobsFailTogetherUntilTheyFinalize(t *testing.T) {
	t.Parallel()
	const script = `ask() { printf "$1\n" >&$PMI_FD; read -r reply <&$PMI_FD; }
		ask 'cmd=init pmi_version=1'
		ask "mcmd=spawn\nnprocs=1\nexecname=sh\ntotspawns=1\nargcnt=2\narg1=-c\narg2=until [ -e $0/go ]; do sleep 0.01; done; touch $0/gone; kill -9 \$\$\nendcmd"
		[ $1 = finalize ] && ask cmd=finalize
		touch "$0/go"
		until [ -e "$0/gone" ]; do sleep 0.01; done
		sleep $2; echo survived`
	if o := launcher(t, append(shell("", script), t.TempDir(), "stay", "100")).failWith(137, "spawned rank 0"); o.stdout != "" {
		t.Error(o)
	}
	if o := launcher(t, append(shell("", script), t.TempDir(), "finalize", "0.3")).failWith(137, "spawned rank 0"); o.stdout != "survived\n" {
		t.Error(o)
	}
}
