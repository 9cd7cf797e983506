package manual

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const modulePath = "github.com/methane/methane"

// A Shell runs commands as a reader would.
type Shell struct {
	Dir    string
	Env    []string // added to this process's
	Prefix []string // a command that runs the shell somewhere else
}

// Do runs lines of commands, each of which must succeed, and returns their output.
func (s Shell) Do(t testing.TB, lines string) string {
	t.Helper()
	var script strings.Builder
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		fmt.Fprintf(&script, "{ :; %s\n} || exit\n", line) // sh -e overlooks a failure before &&
	}
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute) // the build cache may be empty
	defer cancel()
	argv := slices.Concat(s.Prefix, []string{"sh", "-c", script.String()})
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.Dir, slices.Concat(os.Environ(), s.Env), time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v from:\n%s\nwhich printed:\n%s", err, lines, out)
	}
	return string(out)
}

var makeLine = regexp.MustCompile(`(?m)^(?:tests/unprivileged )?make ([\w -]+?) *(?:#.*)?$`)

// Follow runs a block. It leaves out the targets that .ci/run makes, as this test is part of those.
func (s Shell) Follow(t testing.TB, b Block) {
	t.Helper()
	var inCI []string
	for _, line := range makeLine.FindAllStringSubmatch(read(t, ".ci/run"), -1) {
		inCI = append(inCI, strings.Fields(line[1])...)
	}
	out := s.Do(t, makeLine.ReplaceAllStringFunc(b.Text, func(line string) string {
		if slices.Contains(inCI, makeLine.FindStringSubmatch(line)[1]) {
			return ""
		}
		return line
	}))
	if strings.Count(out, "hello from rank 3 of 4") < strings.Count(b.Text, "mpiexec -n 4") {
		t.Errorf("%s: some job of four ranks is missing from:\n%s", b.Page, out)
	}
}

func write(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

// NewModule makes dir a module that imports Methane from the repository, and so shares its build cache.
func NewModule(t testing.TB, dir string) {
	t.Helper()
	header := fmt.Sprintf("module solver\n\nrequire %s v0.0.0\n\nreplace %[1]s => %q", modulePath, Root(t))
	write(t, dir, map[string]string{"go.mod": strings.Replace(read(t, "go.mod"), "module "+modulePath, header, 1), "go.sum": read(t, "go.sum")})
}

// NewDesk returns the home of a user who has mpiexec, a C compiler and the fabrics' headers.
// It is a module with a test, and has what the manual's commands name: the programs solver,
// master and worker, which are examples/hello, the same as solver.c, a host file, and of
// the repository, examples/mixed and "make install".
func NewDesk(t testing.TB) Shell {
	t.Helper()
	dir := t.TempDir()
	NewModule(t, dir)
	check(t, os.CopyFS(filepath.Join(dir, "examples/mixed"), os.DirFS(filepath.Join(Root(t), "examples/mixed"))))
	write(t, dir, map[string]string{
		"main.go":      read(t, "examples/hello/main.go"),
		"main_test.go": strings.Replace(read(t, "mpi/mpitest/example_test.go"), "package mpitest_test", "package main", 1),
		"solver.c":     read(t, "tests/manual/testdata/solver.c"),
		"hosts":        "h1\nh2\n",
		"Makefile":     "install:\n\t$(MAKE) -C \"$$REPOSITORY\" install\n",
	})
	s := Shell{Dir: dir}
	s.Env = strings.Split(s.Do(t, "for name in GOCACHE GOMODCACHE GOENV; do echo $name=$(go env $name); done"), "\n")
	s.Env = append(s.Env[:3], "HOME="+dir, "PATH="+dir+"/bin:"+os.Getenv("PATH"), "REPOSITORY="+Root(t), "MAKEFLAGS=")
	s.Do(t, "go build -ldflags=-s -o bin/ . "+modulePath+"/cmd/mpiexec && for name in solver master worker; do cp bin/solver $name; done")
	return s
}
