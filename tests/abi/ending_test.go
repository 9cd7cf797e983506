package abi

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
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
)

// A running is a command whose output is read while it runs.
type running struct {
	*exec.Cmd
	t      *testing.T
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
}

// startWith starts a program under mpiexec's options, or with "bare", under no launcher.
// Other hosts are this one, behind a stand-in for ssh.
func startWith(t *testing.T, options string, argv ...string) *running {
	t.Helper()
	if options != "bare" {
		argv = slices.Concat([]string{installed("bin/mpiexec")}, strings.Fields(options), argv)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &running{Cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), t: t}
	ssh, err := filepath.Abs("../../internal/mpiexec/testdata/ssh")
	r.must(err)
	r.Env = append(os.Environ(), "METHANE_SSH='"+ssh+"'", "METHANE_IFACE=lo")
	r.Dir, r.Stderr, r.WaitDelay = t.TempDir(), &r.stderr, time.Second
	r.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // which has the children of a bare program too
	r.in, err = r.StdinPipe()
	r.must(err)
	out, w, err := os.Pipe()
	r.must(err)
	defer w.Close()
	t.Cleanup(func() { out.Close() })
	r.must(out.SetReadDeadline(time.Now().Add(time.Minute)))
	r.Stdout, r.out = w, bufio.NewReader(out)
	r.must(r.Start())
	t.Cleanup(func() {
		if t.Failed() {
			_ = syscall.Kill(-r.Process.Pid, syscall.SIGKILL) // they may all have gone
		}
	})
	return r
}

func (r *running) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v\n%s", err, &r.stderr)
	}
}

// finish returns the rest of the output, once no process can add to it, and the exit code.
func (r *running) finish() (output string, code int) {
	r.t.Helper()
	rest, err := io.ReadAll(r.out)
	r.must(err)
	_ = r.Wait() // the exit code is returned
	return string(rest), r.ProcessState.ExitCode()
}

func isAlive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func TestFailureEndsTheConnectedJobs(t *testing.T) {
	program := build(t, "family")
	const anError = "p0 got an error"
	for _, c := range []struct {
		options, args string // WHO HOW PARTING: see the program
		code          int
		spared        string // the jobs
		also          string // what they print besides
	}{
		{"-n 2", "a1 abort keep", 7, "", ""},
		{"-n 2", "g0 abort keep", 7, "", ""},
		{"-n 2", "p1 abort keep", 7, "", ""},
		{"-n 2", "b0 fatal keep", 6, "", ""},
		{"-n 2", "a1 kill keep", 137, "", ""},
		{"-n 2", "g0 exit keep", 3, "", ""},
		{"-n 2", "a1 abort free", 7, "", ""},
		{"-n 2", "a1 abort half", 7, "", ""},
		{"-n 2", "a1 abort disconnect", 7, "pb", ""},
		{"-n 2", "a1 kill disconnect-first", 137, "pbg", ""},
		{"-n 2", "p1 abort disconnect", 7, "ag", ""},
		{"-n 2", "p1 kill keep", 137, "abg", ""},
		{"-n 2 -keep-going", "g0 abort keep", 7, "", ""},
		{"-n 2 -keep-going", "a1 term keep", 143, "pbg", anError},
		{"-hosts one,two", "g0 abort keep host three", 7, "", ""},
		{"-hosts one,two", "a1 kill keep host three", 137, "", ""},
		{"bare", "p0 abort keep", 7, "", ""},
		{"bare", "a1 abort keep", 7, "", ""},
		{"bare", "g0 abort keep", 7, "", ""},
		{"bare", "b0 abort keep", 7, "", ""},
		{"bare", "a1 abort disconnect", 0, "pb", ""},
		{"bare", "a0 orphaned-abort disconnect", 0, "b", ""},
		{"bare", "p0 abort disconnect", 7, "ag", ""},
		{"bare", "a1 term keep", 0, "pbg", anError},
	} {
		t.Run(c.options+" "+c.args, func(t *testing.T) {
			r := startWith(t, c.options, append([]string{program, "."}, strings.Fields(c.args)...)...)
			ranks := 6
			if c.options == "bare" {
				ranks--
			}
			var doomed []int
			var want []string
			for range ranks {
				var name string
				var pid int
				_, err := fmt.Fscanln(r.out, &name, &pid)
				r.must(err)
				if strings.Contains(c.spared, name[:1]) {
					want = append(want, name+" survived")
				} else {
					doomed = append(doomed, pid)
				}
			}
			if strings.Contains(c.args, "orphaned") {
				testkit.Within(20*time.Second, func() bool { return !isAlive(r.Process.Pid) }) // which is checked below
			}
			r.must(os.WriteFile(filepath.Join(r.Dir, "fail"), nil, 0o600))
			if !testkit.Within(20*time.Second, func() bool { return !slices.ContainsFunc(doomed, isAlive) }) {
				t.Errorf("one of the processes %v lives on", doomed)
			}
			r.must(os.WriteFile(filepath.Join(r.Dir, "go"), nil, 0o600))
			out, code := r.finish()
			got := strings.Join(slices.Sorted(strings.Lines(out)), "")
			if c.also != "" {
				want = append(want, c.also)
			}
			slices.Sort(want)
			if code != c.code || strings.TrimSpace(got) != strings.Join(want, "\n") {
				t.Errorf("want exit code %d and %q, got %d and\n%s%s", c.code, want, code, got, &r.stderr)
			}
		})
	}
}

func TestSpawnReadsAHostFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "hosts")
	if err := os.WriteFile(file, []byte("# far away\r\nrefuses slots=2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r := startWith(t, "-n 1", build(t, "family"), ".", "none", "", "keep", "hostfile", file)
	if _, code := r.finish(); code == 0 || !strings.Contains(r.stderr.String(), "connect to host refuses") {
		t.Errorf("exit code %d\n%s", code, &r.stderr)
	}
}

func TestConnectGivesUp(t *testing.T) { pass(t, nil, job(2, build(t, "patience"))...) }

func TestSpawnersLanguageSaysWhetherJobsFailTogether(t *testing.T) {
	inC, inGo := build(t, "relative"), filepath.Join(t.TempDir(), "relative")
	run(t, nil, "go", "build", "-o", inGo, "./testdata/relative")
	for _, c := range []struct{ parent, child, parting, want string }{
		{inC, inGo, "stay", ""},
		{inC, inGo, "disconnect", "survived\n"},
		{inGo, inC, "stay", "survived\n"},
	} {
		r := startWith(t, "-n 1", c.parent, c.parting, c.child)
		if out, code := r.finish(); out != c.want || code == 0 {
			t.Errorf("%+v: exit code %d after %q\n%s", c, code, out, &r.stderr)
		}
	}
}
