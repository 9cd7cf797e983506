package abi

import (
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/netmod/drivers"
)

// lenientJob is a job of two ranks that only an abort ends.
func lenientJob(program ...string) []string {
	return job(2, slices.Concat([]string{"-keep-going", "-timeout", "60"}, program)...)
}

// endsWith runs a job that must exit with the code, and print each text once.
func endsWith(t *testing.T, env, argv []string, code int, texts ...string) {
	t.Helper()
	out, err := attempt(t, env, argv...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != code {
		t.Errorf("%q: %v, want exit code %d\n%s", argv[3:], err, code, out)
	}
	for _, text := range texts {
		if strings.Count(out, text) != 1 {
			t.Errorf("%q: want %q once in:\n%s", argv[3:], text, out)
		}
	}
	for _, text := range []string{"goroutine", "survived", "not so", "timed out"} {
		if strings.Contains(out, text) {
			t.Errorf("%q printed:\n%s", argv[3:], out)
		}
	}
}

// transports holds the settings for shared memory, and for the netmod that needs no library.
var transports = [][]string{nil, {"METHANE_SHM=0", "METHANE_NETMOD=tcp"}}

func TestSignalHandlerMayQueryAndAbort(t *testing.T) {
	program := build(t, "handler")
	for _, when := range []string{"wait", "busy", "stdio", "segv", "bad buffer", "abort"} {
		endsWith(t, nil, lenientJob(program, "abort", when), 42, "MPI_Abort with code 42", "last words")
		endsWith(t, nil, lenientJob(program, "abort", when, "altstack"), 42, "MPI_Abort with code 42", "last words")
	}
	endsWith(t, nil, lenientJob(program, "abort", "locked stdout"), 42, "MPI_Abort with code 42", "last words")
	endsWith(t, nil, lenientJob(program, "late abort", "bad buffer"), 42, "MPI_Abort with code 42", "last words")
	endsWith(t, nil, lenientJob(program, "barrier", "wait"), 16, "MPI_Barrier: called in a signal handler")
	endsWith(t, nil, job(2, "-timeout", "60", program, "exit", "wait"), 43, "last words")
}

func TestForkedChildMayOnlyQueryAndAbort(t *testing.T) {
	program := build(t, "fork")
	for _, env := range transports {
		pass(t, env, job(2, program, "calls", t.TempDir()+"/file")...)
	}
	endsWith(t, nil, lenientJob(program, "abort"), 42, "rank 1: MPI_Abort with code 42, in a forked child")
}

func TestChildDoesNotHideItsParentsDeath(t *testing.T) {
	program := build(t, "fork")
	for _, env := range append(transports, []string{"METHANE_NAMES=" + t.TempDir()}) {
		endsWith(t, env, lenientJob(program, "orphan", "fork"), 3, "ok\n")
	}
	endsWith(t, nil, lenientJob(program, "orphan", "system"), 3, "ok\n")
}

// passWithoutMain runs a program whose main thread ends early. It does so on UCX too, which reads
// a file in /proc/net that goes with that thread.
func passWithoutMain(t *testing.T, name string) {
	program := build(t, name)
	for _, env := range transports {
		pass(t, env, job(2, program)...)
	}
	t.Run("ucx", func(t *testing.T) {
		t.Setenv("UCX_TLS", "tcp,self")
		if _, err := drivers.Choose("ucx", 2); err != nil {
			t.Skip(err)
		}
		pass(t, []string{"METHANE_SHM=0", "METHANE_NETMOD=ucx"}, job(2, program)...)
	})
}

func TestProcessEndsWithTheProgramsLastThread(t *testing.T) { passWithoutMain(t, "outlive") }

func TestProgramMayJoinAfterMainHasEnded(t *testing.T) { passWithoutMain(t, "late") }

func TestStoppedRankWithAFullQueueOfCallersIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	pass(t, nil, job(2, build(t, "crowded"), filepath.Join(t.TempDir(), "stopped"))...)
}

func TestProgramMayExecBeforeItJoins(t *testing.T) { pass(t, nil, job(2, build(t, "exec"))...) }
