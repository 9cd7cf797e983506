package abi

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func build(t *testing.T, name string) string {
	t.Helper()
	return compile(t, nil, installed("bin/mpicc"), "testdata/"+name+".c")
}

func TestPrograms(t *testing.T) {
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			argv := job(p.ranks, build(t, p.name), t.TempDir())
			pass(t, nil, argv...)
			pass(t, []string{"METHANE_SHM=0", "METHANE_NETMOD=tcp"}, argv...)
		})
	}
}

func TestSpawnNeedsNoLauncher(t *testing.T) { pass(t, nil, build(t, "spawn")) }

func TestDescriptorLimitIsLeftAlone(t *testing.T) {
	pass(t, nil, "sh", "-c", `ulimit -S -n 200 && exec "$@"`, "sh", build(t, "process"), "", "200")
}

func TestLibraryCanBeLoadedLate(t *testing.T) {
	program := compile(t, nil, "cc", "testdata/dlopen.c", "-I"+installed("include"), "-ldl")
	pass(t, nil, job(2, program, installed("lib/libmpi_abi.so.1"))...)
}

func TestFailureEndsTheJobAndSaysWhy(t *testing.T) {
	program := build(t, "fatal")
	for _, c := range []struct {
		how  string
		code int
		says []string
	}{
		{"abort", 42, []string{"last words", "rank 1", "MPI_Abort"}},
		{"rank", 6, []string{"last words", "rank 1", "MPI_Send", "7 is not between 0 and 1"}},
		{"early", 5, []string{"MPI_Barrier", "MPI_Init"}},
	} {
		out, err := attempt(t, nil, job(2, program, c.how)...)
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != c.code {
			t.Errorf("%s: %v, want exit code %d\n%s", c.how, err, c.code, out)
		}
		for _, text := range c.says {
			if !strings.Contains(out, text) {
				t.Errorf("%s: no %q in:\n%s", c.how, text, out)
			}
		}
	}
}

func TestHandlerCanUseAnObjectWhoseFreeFailed(t *testing.T) {
	out, err := attempt(t, nil, lenientJob(build(t, "failed_free"), filepath.Join(t.TempDir(), "file"))...)
	if !strings.Contains(out, "survived") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestGoAndCRanksShareAJob(t *testing.T) {
	leader := filepath.Join(t.TempDir(), "mixed")
	run(t, nil, "go", "build", "-o", leader, "../../examples/mixed")
	worker := compile(t, nil, installed("bin/mpicc"), "../../examples/mixed/c/worker.c")
	out := run(t, nil, job(1, leader, ":", "-n", "3", worker)...)
	if !strings.Contains(out, "pi is about 3.14159265") || strings.Count(out, "in C") != 3 {
		t.Errorf("the job printed:\n%s", out)
	}
}
