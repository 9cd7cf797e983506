// Package tests runs whole programs as users do: as processes, with and without mpiexec.
// The transport follows the environment.
//
// The programs are this test binary, started again with the name of a role.
package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

const roleFlag = "-role"

var (
	roles   = map[string]func(args []string){}
	self    string // this binary
	mpiexec string
)

// A role is the command line of a program.
type role []string

// program defines a role that is a plain main function.
func program(name string, main func(args []string)) role {
	roles[name] = main
	return role{roleFlag, name}
}

// ranks defines a role that runs under mpi.Main.
func ranks(name string, f func(ctx context.Context, world *mpi.Comm, args []string)) role {
	return program(name, func(args []string) {
		mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
			f(ctx, world, args)
			return nil
		})
	})
}

func (r role) with(args ...any) role {
	r = slices.Clone(r)
	for _, arg := range args {
		r = append(r, fmt.Sprint(arg))
	}
	return r
}

func (r role) bare() []string { return append([]string{self}, r...) }

func (r role) on(n int, options ...string) []string {
	return slices.Concat([]string{mpiexec}, options, []string{"-n", strconv.Itoa(n)}, r.bare())
}

func (r role) spawned(n int) mpi.Cmd { return mpi.Cmd{Args: r, N: n} }

// eitherWay runs a test with one rank under mpiexec, and with no launcher.
func (r role) eitherWay(t *testing.T, f func(t *testing.T, argv []string)) {
	t.Run("mpiexec", func(t *testing.T) { f(t, r.on(1, "-keep-going")) })
	t.Run("bare", func(t *testing.T) { f(t, r.bare()) })
}

func TestMain(m *testing.M) {
	self = must(os.Executable())
	if len(os.Args) > 2 && os.Args[1] == roleFlag {
		roles[os.Args[2]](os.Args[3:])
		return
	}
	dir := must(os.MkdirTemp("", "methane-tests"))
	defer os.RemoveAll(dir)
	check(os.Setenv("GORACE", "atexit_sleep_ms=0"))
	if mpiexec = os.Getenv("METHANE_TEST_MPIEXEC"); mpiexec == "" { // set where there is no compiler
		mpiexec = filepath.Join(dir, "mpiexec")
		if out, err := exec.Command("go", "build", "-o", mpiexec, "../cmd/mpiexec").CombinedOutput(); err != nil {
			panic(fmt.Sprintf("%v: %s", err, out))
		}
	}
	m.Run()
}

// A process is a program that a test has started.
type process struct {
	*exec.Cmd
	t *testing.T

	mu     sync.Mutex
	output strings.Builder
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(data)
}

func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func prepare(t *testing.T, argv []string, env ...string) *process {
	ctx := testkit.Context(t)
	if testkit.Soaking() {
		ctx = t.Context() // go test's own -timeout is the deadline
	}
	p := &process{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), t: t}
	p.Env, p.Stdout, p.Stderr, p.WaitDelay = append(os.Environ(), env...), p, p, testkit.Deadline/3
	p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if err := p.Start(); err != nil {
		p.t.Fatal(err)
	}
	return p
}

// awaitText waits until the process has printed something so many times.
func (p *process) awaitText(text string, times int) {
	p.t.Helper()
	if !testkit.Eventually(func() bool { return strings.Count(p.text(), text) >= times }) {
		p.t.Fatalf("no %q in:\n%s", text, p.text())
	}
}

// exits waits for the process, and for every other that shares its output.
func (p *process) exits(code int) string {
	p.t.Helper()
	err := p.Wait()
	if got := p.ProcessState.ExitCode(); got != code || errors.Is(err, exec.ErrWaitDelay) {
		p.t.Fatalf("%q: exit code %d, want %d: %v\n%s", p.Args, got, code, err, p.text())
	}
	return p.text()
}

// run returns the output of a program that must succeed.
func run(t *testing.T, argv []string, env ...string) string {
	t.Helper()
	return prepare(t, argv, env...).start().exits(0)
}

func runQuietly(t *testing.T, argv []string, env ...string) {
	t.Helper()
	if out := run(t, argv, env...); out != "" {
		t.Errorf("%q printed:\n%s", argv, out)
	}
}

// The rest is for roles, in which a panic is a failure.

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func expectError(err, class error) { expect(errors.Is(err, class), "got %v, want %v", err, class) }

func errorOf[T any](_ T, err error) error { return err }

func number(text string) int { return must(strconv.Atoi(text)) }

func die() {
	check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

// memoryKiB returns a line of /proc/self/status or smaps_rollup, such as "RssAnon".
func memoryKiB(file, field string) (kib int) {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/"+file))), "\n"+field+":")
	must(fmt.Sscan(rest, &kib))
	return kib
}

// settledKiB returns the process's own and shared memory, after a collection.
func settledKiB() int {
	debug.FreeOSMemory()
	return memoryKiB("status", "RssAnon") + memoryKiB("status", "RssShmem")
}

// cleanRun is how the output of inSandbox ends when all went well.
const cleanRun = "result: <nil>\nleft behind: []\n"

// keepBusy uses messages and enough collectives to need their shared region.
func keepBusy(ctx context.Context, c *mpi.Comm) {
	check(testkit.Talk(ctx, c, 100<<10))
	for i := range 40 {
		sum := must(mpi.AllreduceValue(ctx, c, i, mpi.Sum))
		expect(sum == i*c.Size(), "sum %d", sum)
	}
}

var noSettings = []string{"METHANE_SHM=", "METHANE_NETMOD=", "FI_PROVIDER=", "UCX_TLS="}
