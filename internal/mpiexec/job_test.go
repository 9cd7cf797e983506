package mpiexec

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/topology"
)

func shell(options, script string) []string { return with(options, []string{"sh", "-c", script}) }

func TestRanksExchangeValues(t *testing.T) {
	t.Parallel()
	launcher(t, slices.Concat(ranks(2, "exchange"), []string{":"}, ranks(1, "exchange"))).succeed("0/3 local 3,1/3 local 3,2/3 local 3")
	launcher(t, with("-host localhost,far:2", ranks(4, "exchange"))).succeed("0/4 local 2,1/4 local 2,2/4 local 2,3/4 local 2")
	prepare(t, self, "rank", "exchange").succeed("0/1 local 1")
}

func TestProgramsThatARankStartsAreNotRanks(t *testing.T) {
	t.Parallel()
	r := launcher(t, ranks(2, "start-child"))
	r.Env = append(r.Env, "SLURM_STEP_NUM_TASKS=2")
	r.succeed("0/1 local 1,0/1 local 1")
}

func TestUnjoinableLauncherIsExplained(t *testing.T) {
	t.Parallel()
	for setting, advice := range map[string]string{
		"SLURM_STEP_NUM_TASKS=4": "srun --mpi=pmi2",
		"OMPI_COMM_WORLD_SIZE=4": "Methane's mpiexec",
		"PMI_PORT=localhost:1":   "without -pmi-port",
		"PMI_FD=77":              "wrapper",
	} {
		r := prepare(t, self, "rank", "exchange")
		r.Env = append(r.Env, setting)
		if o := r.finish(); o.code == 0 || !strings.Contains(o.stderr, advice) {
			t.Errorf("with %s: want advice %q, got %s", setting, advice, o)
		}
	}
}

func TestLinesStayWhole(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		o := launcher(t, with(hosts+"-l", ranks(4, "chatter"))).finish()
		count := map[string]int{}
		for line := range strings.Lines(o.stdout) {
			label, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
			rank, want := strings.Trim(label, "[]"), 1
			if i := count[rank]; i < 40 {
				want = 3 * (i*i*20 + 1)
			}
			count[rank]++
			if digits != strings.Repeat(rank, want) {
				t.Fatalf("line %d of rank %s is broken: %.80q", count[rank], rank, line)
			}
		}
		if o.code != 0 || fmt.Sprint(count) != "map[0:41 1:41 2:41 3:41]" {
			t.Errorf("lines by rank %v, %s", count, o)
		}
	})
}

func TestInputGoesToRankZeroAndBytesSurvive(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		input := "text\n" + strings.Repeat("\x00\xff\r", 1<<20)
		r := launcher(t, with(hosts+"-n 3", []string{"cat"}))
		r.Stdin = strings.NewReader(input)
		if o := r.finish(); o.code != 0 || o.stdout != input {
			t.Errorf("%d bytes went in and %d came out; exit code %d", len(input), len(o.stdout), o.code)
		}
	})
}

func TestLostOutputIsAFailure(t *testing.T) {
	t.Parallel()
	prepare(t, "sh", "-c", `exec "$0" mpiexec echo result >/dev/full`, self).failWith(1, "output was lost")
}

func TestArgumentsAndEnvironmentArriveUnchanged(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		args := append(slices.Repeat(awkward, 420), strings.Repeat("x", 64<<10))
		env := map[string]string{"PWD": filepath.Join(t.TempDir(), "a 'dir' $x\n"), "VAR0": "-a 'b'\n"}
		check(os.Mkdir(env["PWD"], 0o700))
		program := filepath.Join(env["PWD"], "the program")
		check(os.Symlink(self, program))
		r := launcher(t, with(hosts+"-n 2", append([]string{"-env", "VAR0", env["VAR0"], "-wdir", env["PWD"], "./the program", "rank", "digest"}, args...)))
		r.Env = append(r.Env, "METHANE_AGENT="+program)
		for i := 1; i <= 16; i++ {
			name := "VAR" + strconv.Itoa(i)
			env[name] = strings.Repeat("\xff\n '", 16<<10)
			r.Env = append(r.Env, name+"="+env[name])
		}
		want := digest(args, func(name string) string { return env[name] })
		r.succeed(want + "," + want)
	})
}

func TestRanksShareTheCores(t *testing.T) {
	t.Parallel()
	cores := topology.Cores()
	launcher(t, shell("", `echo $GOMAXPROCS $((METHANE_LAUNCHER_PID - PPID))`)).succeed(fmt.Sprintf("%d 0", max(2, cores)))
	launcher(t, shell("-x GOMAXPROCS=7", "echo $GOMAXPROCS")).succeed("7")
	launcher(t, shell("-x GOMAXPROCS=999 -x METHANE_GOMAXPROCS=999", "echo $GOMAXPROCS")).succeed(strconv.Itoa(max(2, cores)))

	allowed := []string{"grep", "Cpus_allowed_list", "/proc/self/status"}
	if all, ranks := prepare(t, allowed...).finish(), launcher(t, with("-n 2", allowed)).finish(); all.stdout == "" || ranks.stdout != all.stdout+all.stdout {
		t.Errorf("by default, ranks may use less than %s: %s", all.stdout, ranks)
	}
	n := min(runtime.NumCPU(), 4)
	o := launcher(t, with(fmt.Sprint("-bind-to core -n ", n), allowed)).finish()
	if shares := slices.Compact(strings.Split(strings.ReplaceAll(o.sorted(), ",C", "\nC"), "\n")); o.code != 0 || len(shares) != n {
		t.Errorf("want %d different shares, got %s", n, o)
	}
}

func TestFirstCauseSetsTheExitCode(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		for how, want := range map[string]outcome{
			"exit":      {code: 3, stderr: "exited with code 3"},
			"finalize":  {code: 4, stderr: "exited with code 4"},
			"return":    {code: 1, stderr: "without finalizing"},
			"kill":      {code: 137, stderr: "killed by SIGKILL"},
			"abort":     {code: 7, stderr: "the matrix is singular"},
			"abort-256": {code: 1, stderr: "the matrix is singular"},
		} {
			for range 2 {
				launcher(t, with(hosts, ranks(3, "fail", how, writeFile(t, "")))).failWith(want.code, want.stderr)
			}
		}
		launcher(t, shell(hosts+"-n 4", "exit 3")).failWith(3, "exited with code 3")
		launcher(t, shell(hosts+"-n 2", `[ $PMI_RANK = 1 ] && exit 6; sleep 100`)).failWith(6, "rank 1 (sh on ")
	})
}

func TestADeathWhileOthersAreStillStartingIsTheCause(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		launcher(t, shell(hosts+"-n 200", `[ $PMI_RANK = 0 ] && kill -9 $$; exec sleep 100`)).failWith(137, "rank 0", "killed by SIGKILL")
	})
}

func TestRankKilledInMidSentenceIsNamedForItsDeath(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		launcher(t, shell(hosts+"-n 1", `printf 'cmd=records {"Ev' >&$PMI_FD; kill -9 $$`)).failWith(137, "killed by SIGKILL")
	})
}

func TestStartFailuresAreNamed(t *testing.T) {
	t.Parallel()
	idler := append(ranks(1, "idle"), ":")
	launcher(t, append(idler, "no-such-program")).failWith(127, "rank 1", "no-such-program")
	launcher(t, []string{writeFile(t, "")}).failWith(126, "permission denied")
	launcher(t, with("-wdir /no/such", []string{"true"})).failWith(127, "working directory", "/no/such")
	launcher(t, with("-hosts localhost,far", append(idler, "-n", "1", "./missing"))).failWith(127, "rank 1", "./missing")
	launcher(t, with("-hosts localhost,hangs,refuses", ranks(3, "idle"))).failWith(1, "rank 2 on refuses", "Connection refused")
	launcher(t, shell("", `echo nonsense >&$PMI_FD; sleep 100`)).failWith(1, "rank 0", "bad PMI request")
}

func TestBarrierFailsWhenARankIsGone(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		const seen = "true,true,true,true"
		launcher(t, with(hosts, ranks(3, "survive", "0"))).succeed(seen)
		if o := launcher(t, with(hosts+"-keep-going", ranks(3, "survive", "5"))).failWith(5, "rank 1"); o.sorted() != seen {
			t.Errorf("the survivors did not carry on: %s", o)
		}
	})
}

func TestLostHostEndsTheJob(t *testing.T) {
	t.Parallel()
	r := launcher(t, shell("-hosts far -n 2", `echo $METHANE_LAUNCHER_PID; sleep 100`)).start()
	check(unix.Kill(r.awaitPIDs(2)[0], unix.SIGKILL))
	r.failWith(1, "far")
}

func TestTimeoutKillsTheJob(t *testing.T) {
	t.Parallel()
	if o := launcher(t, with("-timeout 0.2 -hosts localhost,hangs", ranks(2, "idle"))).finish(); o.code != 124 || !strings.Contains(o.stderr, "timed out") {
		t.Error(o)
	}
	r := launcher(t, []string{"sleep", "100"})
	r.Env = append(r.Env, "MPIEXEC_TIMEOUT=50ms")
	if o := r.finish(); o.code != 124 || !strings.HasPrefix(o.stderr, "mpiexec: the job timed out after 50ms\n") {
		t.Error(o)
	}
}
