package mpiexec

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/methane/methane/internal/launch/hosts"
	"github.com/methane/methane/internal/launch/remote"
	"github.com/methane/methane/internal/testkit"
)

const deadline = 60 * time.Second

// self is the test binary, which also plays mpiexec, its agent and the ranks.
var self string

func TestMain(m *testing.M) {
	self = must(os.Executable())
	switch args := append(os.Args[1:], ""); args[0] {
	case "mpiexec":
		os.Exit(Main(os.Args[2:]))
	case remote.AgentFlag:
		os.Exit(Main(os.Args[1:]))
	case "rank":
		roles[args[1]](os.Args[3:])
		os.Exit(0)
	}
	// Nothing of the user's own may steer the jobs.
	for _, name := range append([]string{"GOMAXPROCS", "MPIEXEC_TIMEOUT", "METHANE_AGENT"}, hosts.AllocationVars()...) {
		check(os.Unsetenv(name))
	}
	check(os.Setenv("GORACE", "atexit_sleep_ms=0"))
	check(os.Setenv("METHANE_SSH", "'"+must(filepath.Abs("testdata/ssh"))+"'"))
	os.Exit(m.Run())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// ranks returns the arguments for n ranks in a role.
func ranks(n int, role string, args ...string) []string {
	return slices.Concat([]string{"-n", strconv.Itoa(n), self, "rank", role}, args)
}

// with puts options before args.
func with(options string, args []string) []string { return append(strings.Fields(options), args...) }

// onOneAndTwoHosts runs f with the options for this host, and for two behind agents.
func onOneAndTwoHosts(t *testing.T, f func(t *testing.T, hosts string)) {
	t.Parallel()
	for name, hosts := range map[string]string{"local": "", "agents": "-hosts one,two "} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f(t, hosts)
		})
	}
}

// A trial is a command under test.
type trial struct {
	*exec.Cmd
	t      *testing.T
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func prepare(t *testing.T, argv ...string) *trial {
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	t.Cleanup(cancel)
	r := &trial{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), t: t}
	r.Stderr, r.Env = &r.stderr, os.Environ()
	return r
}

func launcher(t *testing.T, args []string) *trial {
	return prepare(t, slices.Concat([]string{self, "mpiexec"}, args)...)
}

func (r *trial) start() *trial {
	out, w, err := os.Pipe()
	check(err)
	defer w.Close()
	r.t.Cleanup(func() { out.Close() })
	check(out.SetReadDeadline(time.Now().Add(deadline)))
	r.Stdout, r.stdout = w, bufio.NewReader(out)
	check(r.Start())
	return r
}

// awaitPIDs reads n lines, each of which is a process id.
func (r *trial) awaitPIDs(n int) []int {
	r.t.Helper()
	pids := make([]int, n)
	for i := range pids {
		if _, err := fmt.Fscanln(r.stdout, &pids[i]); err != nil {
			r.t.Fatalf("rank %d of %d is not ready: %v\n%s", i, n, err, r.finish())
		}
	}
	return pids
}

type outcome struct {
	code           int
	stdout, stderr string
}

func (o outcome) String() string {
	return fmt.Sprintf("exit code %d\nstdout: %.2000s\nstderr: %.2000s", o.code, o.stdout, o.stderr)
}

// sorted returns the lines of standard output, sorted and joined by commas.
func (o outcome) sorted() string {
	return strings.Join(slices.Sorted(strings.SplitSeq(strings.TrimSuffix(o.stdout, "\n"), "\n")), ",")
}

// finish waits for the command, and for every process that holds its output.
func (r *trial) finish() outcome {
	r.t.Helper()
	if r.Process == nil {
		r.start()
	}
	out, err := io.ReadAll(r.stdout)
	_ = r.Wait() // the exit code is returned
	o := outcome{r.ProcessState.ExitCode(), string(out), r.stderr.String()}
	if err != nil {
		r.t.Fatalf("%v\n%s", err, o)
	}
	return o
}

// succeed expects a silent success with the given lines, sorted and joined by commas.
func (r *trial) succeed(lines string) {
	r.t.Helper()
	if o := r.finish(); o.code != 0 || o.stderr != "" || o.sorted() != lines {
		r.t.Errorf("want success with %.500q, got %s", lines, o)
	}
}

// failWith expects an exit code, and one line on standard error with every part in it.
func (r *trial) failWith(code int, parts ...string) outcome {
	r.t.Helper()
	o := r.finish()
	missing := slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(o.stderr, part) })
	if o.code != code || missing || strings.Count(o.stderr, "\n") != 1 {
		r.t.Errorf("want exit code %d and one line with %q, got %s", code, parts, o)
	}
	return o
}

// state returns the letter for a process's state, or "" if it is gone.
func state(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	return string(stat[bytes.LastIndexByte(stat, ')')+2])
}

// expectGone expects ranks to follow the end of their job within 2 s.
func expectGone(t *testing.T, pids []int) {
	t.Helper()
	alive := func(pid int) bool { return !slices.Contains([]string{"", "Z"}, state(pid)) }
	if !testkit.Within(2*time.Second, func() bool { return !slices.ContainsFunc(pids, alive) }) {
		t.Errorf("one of the processes %v outlived the job", pids)
	}
}

func writeFile(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "file")
	check(os.WriteFile(name, []byte(text), 0o600))
	return name
}
