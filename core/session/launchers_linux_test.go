package session_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/testkit"
)

// With this argument, the test binary is a rank that reports what it has found out. A second
// argument is a GOMAXPROCS that the program sets.
const reportFlag = "-report"

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != reportFlag {
		m.Run()
		return
	}
	if len(os.Args) > 2 {
		runtime.GOMAXPROCS(testkit.Must(strconv.Atoi(os.Args[2])))
	}
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Deadline)
	defer cancel()
	s := testkit.Must(session.Open(ctx, session.Config{}))
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pmi.LauncherPID(s.Job)))
	fmt.Printf("cores %d crowded %t procs %d under %s\n",
		s.Device.Cores(), s.Device.Crowded(), runtime.GOMAXPROCS(0), strings.TrimSpace(string(name)))
	if err := s.Close(ctx); err != nil {
		panic(err)
	}
}

// twoCores returns two cores that this process may use.
func twoCores(t *testing.T) (cores []int) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil || allowed.Count() < 2 {
		t.Skip("it needs two cores")
	}
	for core := 0; len(cores) < 2; core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores
}

func TestBoundRanksKnowTheirHostUnderAnyLauncher(t *testing.T) {
	cores := twoCores(t)
	if _, err := exec.LookPath("taskset"); err != nil {
		t.Skip(err)
	}
	ours := os.Getenv("METHANE_TEST_MPIEXEC")
	if ours == "" {
		ours = filepath.Join(t.TempDir(), "mpiexec")
		build := exec.CommandContext(t.Context(), "go", "build", "-o", ours, "../../cmd/mpiexec")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	// Each launcher's process on the host, and its command.
	launchers := map[string][]string{
		"mpiexec":         {ours},
		"hydra_pmi_proxy": {cmp.Or(os.Getenv("METHANE_HYDRA"), "mpiexec.hydra")},
		"prterun":         {cmp.Or(os.Getenv("METHANE_OPENMPI"), "mpiexec.openmpi"), "--allow-run-as-root", "--oversubscribe"},
	}
	for process, launcher := range launchers {
		t.Run(process, func(t *testing.T) {
			path, err := exec.LookPath(launcher[0])
			if err != nil {
				t.Skip(err)
			}
			path = testkit.Must(filepath.EvalSymlinks(path)) // it looks for its helpers beside itself
			for _, c := range []struct {
				places         []int // of each rank, in cores
				setting, procs string
				want           string
			}{
				{[]int{0, 1}, "", "", "cores 2 crowded false procs 2"},
				{[]int{1, 1}, "", "", "cores 1 crowded true procs 2"},
				{[]int{0, 1, 0}, "", "", "cores 2 crowded true procs 2"},
				{[]int{0, 1}, "1", "", "cores 2 crowded false procs 1"},
				{[]int{0, 1}, "", "5", "cores 2 crowded false procs 5"},
			} {
				args := slices.Clone(launcher[1:])
				for _, place := range c.places {
					// The shell stays, as a wrapper between the launcher and the rank.
					script := fmt.Sprintf(`GOMAXPROCS=%s taskset -c %d "$0" %s %s; exit`,
						c.setting, cores[place], reportFlag, c.procs)
					args = append(args, "-n", "1", "sh", "-c", script, testkit.Must(os.Executable()), ":")
				}
				job := exec.CommandContext(testkit.Context(t), path, args[:len(args)-1]...)
				job.WaitDelay = testkit.Deadline / 3
				out, err := job.CombinedOutput()
				if strings.Contains(string(out), pmi.ErrNoPMIx.Error()) {
					t.Skip(pmi.ErrNoPMIx)
				}
				if want := strings.Repeat(c.want+" under "+process+"\n", len(c.places)); err != nil || string(out) != want {
					t.Errorf("%+v: %v:\n%s", c, err, out)
				}
			}
		})
	}
}
