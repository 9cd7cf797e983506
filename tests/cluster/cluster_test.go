//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/tests/manual"
)

// What the probe's roles print when all is well.
const (
	mixedOnThree = "0 on h1 with 2,1 on h1 with 2,2 on h2 with 2,3 on h2 with 2,4 on h3 with 2,5 on h3 with 2"
	mixedOnTwo   = "0 on h1 with 2,1 on h1 with 2,2 on h2 with 2,3 on h2 with 2"
	spawnedApart = "0 on h1 with 1,1 on h2 with 2,2 on h2 with 2,3 on h3 with 1"
	spawnedAtOne = "0 on h1 with 3,1 on h2 with 1,2 on h1 with 3,3 on h1 with 3"
)

// netmods are the settings and the program that choose each network module.
var netmods = map[string]struct{ settings, program string }{
	"pure-go": {"", probe},
	"default": {"", probeC},
	"ofi":     {"FI_PROVIDER=tcp;ofi_rxm ", probeC},
	"ucx":     {"UCX_TLS=tcp,self ", probeC},
}

func TestSharedMemoryAndNetworkMix(t *testing.T) {
	for name, n := range netmods {
		t.Run(name, func(t *testing.T) {
			start(t, "h1", n.settings+mpiexec+" -hosts h1,h2,h3 -ppn 2", n.program, "mix").succeed(mixedOnThree)
			start(t, "h4", n.settings+mpiexec+" -hosts h1,h2", n.program, "spawn", "h2", "h3").succeed(spawnedApart)
		})
	}
}

func TestSeparateJobsMeetThroughAFile(t *testing.T) {
	for name, n := range netmods {
		for how, launcher := range map[string]string{"bare": "", "mpiexec": mpiexec} {
			t.Run(name+"/"+how, func(t *testing.T) {
				file := filepath.Join(t.TempDir(), "port")
				server := start(t, "h1", n.settings+launcher, n.program, "accept", file)
				server.line()
				start(t, "h2", n.settings+launcher, n.program, "connect", file).succeed("1 on h2 with 1")
				server.succeed("0 on h1 with 1")
			})
		}
	}
}

func TestInterfaceCanBeChosen(t *testing.T) {
	received := func(t *testing.T, iface string) int {
		text, err := os.ReadFile("/proc/net/dev")
		must(t, err)
		_, counters, _ := strings.Cut(string(text), iface+":")
		n, err := strconv.Atoi(strings.Fields(counters)[0])
		must(t, err)
		return n
	}
	for name, n := range netmods {
		for net := range 2 {
			t.Run(fmt.Sprint(name, "/eth", net), func(t *testing.T) {
				chosen, other := fmt.Sprint("h2-", net), fmt.Sprint("h2-", 1-net)
				onChosen, onOther := received(t, chosen), received(t, other)
				start(t, "h1", fmt.Sprint(n.settings, "METHANE_IFACE=eth", net, " ", mpiexec, " -hosts h1:2,h2:2"), n.program, "mix").succeed(mixedOnTwo)
				onChosen, onOther = received(t, chosen)-onChosen, received(t, other)-onOther
				if onChosen < 4<<20 || onOther > 1<<20 {
					t.Errorf("h2 sent %d bytes on the chosen network and %d on the other", onChosen, onOther)
				}
			})
		}
	}
}

func TestManyRanksOnManyHosts(t *testing.T) {
	var hosts []string
	for i := range 16 {
		hosts = append(hosts, fmt.Sprint("h", i+1))
	}
	start(t, "h1", mpiexec+" -ppn 16 -hosts "+strings.Join(hosts, ","), probe, "sum").succeed("256 ranks sum to 32640")
}

func TestCutOffHostIsAFailedProcess(t *testing.T) {
	t.Parallel()
	j := start(t, "h17", mpiexec+" -keep-going -hosts h17,h18", probe, "wait")
	j.line()
	j.line()
	must(t, script("ip link set h18-0 nomaster; ip link set h18-1 nomaster"))
	t.Cleanup(func() { must(t, script("ip link set h18-0 master switch0; ip link set h18-1 master switch1")) })
	if got := j.line(); got != "process failed" {
		t.Errorf("rank 0 says %q", got)
	}
	j.fail(1, "lost host h18")
}

func TestRemoteFailureIsNamedOnce(t *testing.T) {
	j := start(t, "h1", mpiexec+" -hosts h1,h2,h3 -ppn 2", probe, "die", "3")
	j.fail(137, "rank 3 (probe on h2", "SIGKILL")
	if strings.Count(j.stderr.String(), "\n") != 1 {
		t.Errorf("more than the cause was printed:\n%s", &j.stderr)
	}
}

func TestFailedLoginIsExplained(t *testing.T) {
	start(t, "h1", mpiexec+" -hosts h1,h2,nobody@h3", probe, "wait").fail(1, "rank 2 on h3", "Permission denied")
	start(t, "h1", "METHANE_AGENT=/no/mpiexec "+mpiexec+" -hosts h1,h2", probe, "wait").fail(1, "rank 1 on h2", "/no/mpiexec")
}

func TestRemoteRanksDieWithTheLauncher(t *testing.T) {
	j := start(t, "h1", mpiexec+" -hosts h2,h3 sh -c", `"$0" wait; true`, probe)
	pids := []string{j.line(), j.line()}
	must(t, j.Process.Kill())
	defer j.finish()
	alive := func(pid string) bool {
		_, err := os.Stat("/proc/" + pid)
		return err == nil
	}
	if !testkit.Within(2*time.Second, func() bool { return !slices.ContainsFunc(pids, alive) }) {
		t.Errorf("one of the ranks %v outlived the launcher", pids)
	}
}

func TestArgumentsCrossSSHUnchanged(t *testing.T) {
	args := append(slices.Repeat([]string{"", "a b", `'"`, "$HOME `id`", "x\ny"}, 1000), strings.Repeat("z", 64<<10))
	dir := filepath.Join(t.TempDir(), "it's a $dir")
	must(t, os.Mkdir(dir, 0o700))
	command := slices.Concat([]string{dir, "sh", "-c", `printf '%s\0' "$PWD" "$@" | cksum`, "-"}, args)
	start(t, "h1", mpiexec+" -host h2 -wdir", command...).succeed(start(t, "h1", "-C", command...).line())
}

func TestHydra(t *testing.T) {
	hydra := launcher(t, "METHANE_HYDRA", "mpiexec.hydra") + " -hosts "
	start(t, "h1", hydra+"h1,h2,h3 -ppn 2 -n 6", probe, "mix").succeed(mixedOnThree)
	start(t, "h1", hydra+"h1,h2 -n 2", probe, "spawn", "h2", "h3").succeed(spawnedApart)
	start(t, "h1", hydra+"h1,h2 -ppn 2 -n 4", probe, "exec", "mix").succeed(mixedOnTwo)
	start(t, "h1", hydra+"h1,h2 -n 2", probe, "spawn").succeed(spawnedAtOne)
	start(t, "h1", hydra+"h1,h2 -n 2", probe, "abort").fail(7, "the matrix is singular")
}

func TestMPICHProgramRunsUnderOurLauncher(t *testing.T) {
	bin, program := filepath.Dir(launcher(t, "METHANE_HYDRA", "mpiexec.hydra")), bed+"/mpich-spawn"
	must(t, script(`MPICH_CC=gcc "$0/mpicc" testdata/spawn.c -o "$1" -Wl,-rpath,"$0/../lib"`, bin, program))
	const settings = "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=eth0 "
	start(t, "h1", settings+mpiexec+" -hosts h1:2,h2", program).succeed("child 1,child 1,parent 3,parent 3,parent 3")
}

func TestOpenMPI(t *testing.T) {
	openMPI := launcher(t, "METHANE_OPENMPI", "mpiexec.openmpi") + " --allow-run-as-root --bind-to none --host h1:2,h2:2 -n 4"
	start(t, "h1", openMPI, probeC, "mix").succeed(mixedOnTwo)
	start(t, "h1", openMPI, probe, "mix").fail(anyFailure, "build with cgo")
}

var startSlurm = sync.OnceValue(func() error { return script(`exec sh -eu testdata/slurm.sh "$0"`, bed) })

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	must(t, startSlurm())
	desk := manual.NewDesk(t)
	desk.Prefix, desk.Env = onHost("h1"), append(desk.Env, "SLURM_CONF="+bed+"/slurm.conf")
	for _, page := range manual.Pages(t, manual.Cluster) {
		desk.Follow(t, page)
	}
}

func TestSlurm(t *testing.T) {
	t.Parallel()
	must(t, startSlurm())
	const four = " -N2 --ntasks-per-node=2 "
	start(t, "h1", "srun --mpi=pmi2"+four, probe, "mix").succeed(mixedOnTwo)
	start(t, "h1", "srun --mpi=pmi2 -N2", probe, "spawn").succeed(spawnedAtOne)
	start(t, "h1", "srun --mpi=pmi2"+four, probe, "abort").fail(anyFailure, "the matrix is singular")
	start(t, "h1", "srun --mpi=pmix"+four, probeC, "mix").succeed(mixedOnTwo)
	start(t, "h1", "srun --mpi=pmi2"+four, probe, "exec", "mix").succeed(mixedOnTwo)
	start(t, "h1", "srun --mpi=pmix"+four, probeC, "exec", "mix").succeed(mixedOnTwo)
	start(t, "h1", "srun --mpi=pmix"+four, probe, "mix").fail(anyFailure, "--mpi=pmi2")
	start(t, "h1", "srun"+four, probe, "mix").fail(anyFailure, "--mpi=pmi2")

	bound := strings.Repeat(fmt.Sprintf(",crowded %t under slurmstepd", runtime.NumCPU() < 2), 4)[1:]
	start(t, "h1", "srun --mpi=pmi2"+four, probe, "bound").succeed(bound)
	start(t, "h1", "srun --mpi=pmix"+four, probeC, "bound").succeed(bound)

	// In an allocation mpiexec needs neither a list of hosts nor ssh.
	const allocate = "METHANE_SSH=false salloc -Q" + four
	start(t, "h1", allocate+mpiexec, probe, "mix").succeed(mixedOnTwo)
	start(t, "h3", allocate+mpiexec+" -n 2", probe, "spawn").succeed(mixedOnTwo)
	start(t, "h1", allocate+mpiexec, probe, "die", "3").fail(137, "rank 3 (probe on h2")
}
