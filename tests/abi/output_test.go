//go:build abi

package abi

import (
	"io"
	"os"
	"strings"
	"testing"
)

func TestOutputOutlastsTheJob(t *testing.T) {
	program := compile(t, nil, installed("bin/mpicxx"), "testdata/printing.cc")
	for _, c := range []struct {
		options, args string
		code, ranks   int
	}{
		{"-n 2", "fault stdio", 139, 2},
		{"-n 2", "assert stdio", 134, 2},
		{"-n 2", "abort stdio", 7, 2},
		{"-n 2", "interrupt stdio", 143, 2},
		{"-n 2", "fault cout", 139, 2},
		{"-n 2", "fault unsynced", 139, 2},
		{"-n 2", "abort unsynced", 7, 2},
		{"-n 2", "interrupt unsynced", 143, 2},
		{"-hosts one,two", "fault stdio", 139, 2},
		{"-n 1", "abort stdio spawn", 7, 2},
		{"bare", "abort stdio spawn", 7, 2},
		{"bare", "fault stdio", -1, 1},
	} {
		r := startWith(t, c.options, append([]string{program}, strings.Fields(c.args)...)...)
		out, code := r.finish()
		if code != c.code || strings.Count(out, "whole\n") != c.ranks || strings.Count(out, "unfinished") != c.ranks {
			t.Errorf("%s %s: exit code %d, want %d; printed %q\n%s", c.options, c.args, code, c.code, out, &r.stderr)
		}
	}

	for _, options := range []string{"-n 1", "bare"} {
		if out, _ := startWith(t, options, program, "early", "stdio").finish(); out != "early\n" {
			t.Errorf("%s: before MPI_Init, printed %q", options, out)
		}
	}

	for _, options := range []string{"-n 2", "-hosts one,two", "bare"} {
		r := startWith(t, options, program, "prompt", "stdio")
		prompt, err := r.out.ReadString('?')
		r.must(err)
		_, err = io.WriteString(r.in, "3\n")
		r.must(err)
		if rest, code := r.finish(); prompt+rest != "how many? 3 it is\n" || code != 0 {
			t.Errorf("%s: exit code %d after %q", options, code, prompt+rest)
		}
	}

	want := make([]byte, 3<<20)
	for i := range want {
		want[i] = byte(i % 251)
	}
	if out, code := startWith(t, "-n 2", program, "bytes", "stdio").finish(); out != string(want) || code != 0 {
		t.Errorf("exit code %d, and %d bytes that are not the %d printed", code, len(out), len(want))
	}
}

func TestPythonsOutputOutlastsItsProcess(t *testing.T) {
	const script = `import ctypes, os, sys
print("before")
ctypes.CDLL(sys.argv[1])
print("after")
print("unfinished", end="")
os.kill(os.getpid(), 9)`
	t.Setenv("PYTHONUNBUFFERED", "")
	if err := os.Unsetenv("PYTHONUNBUFFERED"); err != nil {
		t.Fatal(err)
	}
	for options, want := range map[string]string{"bare": "before\nafter\n", "-n 1": "before\nafter\nunfinished"} {
		r := startWith(t, options, "python3", "-c", script, installed("lib/libmpi_abi.so.1"))
		if out, _ := r.finish(); out != want {
			t.Errorf("%s: printed %q\n%s", options, out, &r.stderr)
		}
	}
}
