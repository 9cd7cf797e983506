// Package abi tests the C library, as `make install` lays it out, with C programs.
//
// With the tag abi, the tests also need MPICH's mpicc_abi, CMake, pkg-config and a C++
// compiler. `make test-abi` installs those.
package abi

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// prefix is where the library is installed for the tests.
var prefix string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("skipped under -short: building the library takes too long")
		return
	}
	dir, err := os.MkdirTemp("", "methane-abi")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	prefix = filepath.Join(dir, "a prefix")
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	defer cancel()
	if out, err := exec.CommandContext(ctx, "make", "-C", "../..", "install-c", "PREFIX="+prefix).CombinedOutput(); err != nil {
		panic(fmt.Sprintf("make install-c: %v\n%s", err, out))
	}
	m.Run()
}

func installed(path string) string {
	noteSources()
	return filepath.Join(prefix, path)
}

// noteSources reads the directories that make builds from. Otherwise go test would not see
// a change there, and would repeat a cached result.
var noteSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir("../..", func(_ string, entry fs.DirEntry, err error) error { // at worst a result is cached
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
})

// attempt runs a command with further settings in its environment.
func attempt(t *testing.T, env []string, argv ...string) (output string, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func run(t *testing.T, env []string, argv ...string) string {
	t.Helper()
	out, err := attempt(t, env, argv...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, out)
	}
	return out
}

func compile(t *testing.T, env []string, compiler, source string, flags ...string) (program string) {
	t.Helper()
	program = filepath.Join(t.TempDir(), strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)))
	run(t, env, append([]string{compiler, "-Wall", "-Werror", "-pthread", "-o", program, source}, flags...)...)
	return program
}

func job(ranks int, program ...string) []string {
	return append([]string{installed("bin/mpiexec"), "-n", strconv.Itoa(ranks)}, program...)
}

// pass runs a program that includes check.h.
func pass(t *testing.T, env []string, argv ...string) {
	t.Helper()
	if out := run(t, env, argv...); out != "ok\n" {
		t.Errorf("%s printed:\n%s", strings.Join(argv, " "), out)
	}
}

// programs lists those in testdata that check themselves, with their numbers of ranks.
var programs = []struct {
	name  string
	ranks int
}{
	{"messages", 2}, {"requests", 2}, {"datatypes", 1}, {"collectives", 3}, {"communicators", 4}, {"objects", 1},
	{"errors", 2}, {"sessions", 2}, {"spawn", 2}, {"windows", 3}, {"files", 2}, {"threads", 2}, {"process", 2}, {"constructors", 3},
	{"self", 2}, {"representations", 2}, {"duplicates", 3}, {"reduce_scatter", 3}, {"remnants", 2}, {"shortcuts", 2}, {"stacks", 1},
}
