//go:build cluster

package cluster

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	hostCount = 22
	deadline  = 100 * time.Second
	bedVar    = "METHANE_CLUSTER_BED"
)

// The bed's folder holds its settings and logs, and these programs.
var (
	bed     = os.Getenv(bedVar)
	mpiexec = bed + "/mpiexec"
	probe   = bed + "/probe"     // pure Go
	probeC  = bed + "/probe-cgo" // with libfabric, UCX and PMIx
)

// TestMain builds the programs, and then runs itself in new namespaces. Nothing
// there can reach the real network, and all of it ends with the tests.
func TestMain(m *testing.M) {
	var err error
	if bed == "" {
		err = enterBed()
	} else if err = script(`exec sh -eu testdata/hosts.sh "$0" "$1"`, bed, fmt.Sprint(hostCount)); err == nil {
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster test bed (run tests/cluster/install as root):", err)
		os.Exit(1)
	}
}

func enterBed() error {
	dir, err := os.MkdirTemp("", "cluster")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	const build = `
		CGO_ENABLED=0 go build -tags cluster -o "$0/" ../../cmd/mpiexec ./probe
		CGO_ENABLED=1 go build -tags cluster -o "$0/probe-cgo" ./probe`
	if err := script(build, dir); err != nil {
		return err
	}
	// The shell is the namespace's first process, and reaps its orphans.
	inner := exec.Command("sh", slices.Concat([]string{"-c", `mount --make-rprivate / && mount -t proc proc /proc && "$@"; exit $?`, "-"}, os.Args)...)
	inner.Env = append(os.Environ(), bedVar+"="+dir)
	inner.Stdout, inner.Stderr = os.Stdout, os.Stderr
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	if err := inner.Start(); err != nil {
		return err
	}
	if inner.Wait() != nil {
		os.RemoveAll(dir)
		os.Exit(1) // the tests have said why
	}
	return nil
}

// script runs shell commands, and returns their output if one fails.
func script(text string, args ...string) error {
	if out, err := exec.Command("sh", slices.Concat([]string{"-euc", text}, args)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// launcher finds another MPI's launcher, beside its helper programs.
func launcher(t *testing.T, variable, name string) string {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv(variable), name))
	must(t, err)
	path, err = filepath.EvalSymlinks(path)
	must(t, err)
	return path
}

// A job is a command that runs on a host.
type job struct {
	*exec.Cmd
	t      *testing.T
	name   string
	stdout *bufio.Reader
	stderr strings.Builder
}

// onHost returns the words that run a command on a host.
func onHost(host string) []string {
	// ip netns exec also shows the host's own interfaces in /sys, where UCX looks for them.
	return []string{"ip", "netns", "exec", host, "nsenter", "--uts=/run/uts/" + host, "env"}
}

// start runs a command on a host. Its first argument is split into words, and
// may begin with settings; the others are passed as they are.
func start(t *testing.T, host, words string, args ...string) *job {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	t.Cleanup(cancel)
	command := slices.Concat(strings.Fields(words), args)
	argv := slices.Concat(onHost(host), command)
	j := &job{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), t: t, name: fmt.Sprintf("%.200s", strings.Join(command, " "))}
	j.Dir, j.Stderr, j.WaitDelay = bed, &j.stderr, 10*time.Second
	j.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + bed, "SLURM_CONF=" + bed + "/slurm.conf"}
	out, w, err := os.Pipe()
	must(t, err)
	defer w.Close()
	t.Cleanup(func() { out.Close() })
	must(t, out.SetReadDeadline(time.Now().Add(deadline)))
	j.Stdout, j.stdout = w, bufio.NewReader(out)
	must(t, j.Start())
	return j
}

// line returns the next line of output.
func (j *job) line() string {
	j.t.Helper()
	line, err := j.stdout.ReadString('\n')
	if err != nil {
		code, _ := j.finish()
		j.t.Fatalf("no output: %v; exit code %d\n%s", err, code, &j.stderr)
	}
	return strings.TrimSpace(line)
}

// finish returns the exit code, and the remaining lines of output, sorted and joined by commas.
func (j *job) finish() (code int, lines string) {
	out, err := io.ReadAll(j.stdout)
	_ = j.Wait() // the exit code is returned
	if err != nil {
		j.t.Errorf("%s: %v", j.name, err)
	}
	return j.ProcessState.ExitCode(), strings.Join(slices.Sorted(strings.SplitSeq(strings.TrimSpace(string(out)), "\n")), ",")
}

// succeed expects exit code 0 and the given lines.
func (j *job) succeed(want string) {
	j.t.Helper()
	if code, got := j.finish(); code != 0 || got != want {
		j.t.Errorf("%s: exit code %d\n got %.1000s\nwant %.1000s\n%.4000s", j.name, code, got, want, &j.stderr)
	}
}

// anyFailure stands for an exit code that another launcher chooses.
const anyFailure = -1

// fail expects an exit code, and a complaint with every part in it.
func (j *job) fail(want int, parts ...string) {
	j.t.Helper()
	code, _ := j.finish()
	if code == 0 || code != want && want != anyFailure || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(j.stderr.String(), part) }) {
		j.t.Errorf("%s: want exit code %d and %q, got %d and\n%.4000s", j.name, want, parts, code, &j.stderr)
	}
}
