//go:build abi

package abi

import (
	"cmp"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// reference is MPICH's compiler wrapper for the standard ABI.
var (
	reference    = cmp.Or(os.Getenv("MPICC_ABI"), "mpicc_abi")
	referenceEnv = []string{"MPICH_CC=cc"}
)

// Each program checks that the library which it got is ours.
func TestBinariesBuiltForMPICHRunUnchanged(t *testing.T) {
	for _, p := range programs {
		t.Run(p.name, func(t *testing.T) {
			program := compile(t, referenceEnv, reference, "testdata/"+p.name+".c")
			pass(t, []string{"LD_LIBRARY_PATH=" + installed("lib")}, job(p.ranks, program, t.TempDir())...)
		})
	}
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func matches(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestHeaderAgreesWithTheReference(t *testing.T) {
	include := write(t, "include.c", "#include <mpi.h>\n")
	ours := run(t, nil, installed("bin/mpicc"), "-E", "-P", "-dD", include)
	theirs := run(t, referenceEnv, reference, "-E", "-P", "-dD", include)

	const constant, function = `(?m)^\s*(?:#define )?(MPI_[A-Z0-9_]+) +[-=(0-9M]`, `(?m)^\w+ +(P?MPI_\w+) *\(`
	for _, pattern := range []string{constant, function} {
		have := matches(pattern, ours)
		for _, name := range matches(pattern, theirs) {
			if !slices.Contains(have, name) && name != "MPI_ABI" {
				t.Errorf("%s is missing", name)
			}
		}
	}

	// C refuses a declaration that differs from an earlier one.
	source := "#include <mpi.h>\n#include <stdio.h>\n" + strings.Join(matches(`(?m)^(\w+ P?MPI_\w+\(.*;)$`, ours), "\n") + "\n"
	source += strings.Join(matches(`(?m)^(typedef \w+ MPI_\w+\(.*;)$`, ours), "\n") + "\nint main(void) {\n"
	for _, name := range append(matches(constant, ours), "sizeof(MPI_Status)", "sizeof(MPI_Aint)", "sizeof(MPI_Count)", "sizeof(MPI_Offset)") {
		source += fmt.Sprintf("printf(\"%s %%lld\\n\", (long long)(intptr_t)%s);\n", name, name)
	}
	path := write(t, "values.c", source+"}\n")
	got := strings.Split(run(t, nil, compile(t, nil, installed("bin/mpicc"), path)), "\n")
	want := strings.Split(run(t, nil, compile(t, referenceEnv, reference, path, "-Wno-array-parameter")), "\n")
	for i := range got {
		if got[i] != want[i] {
			t.Errorf("%s, want %s", got[i], want[i])
		}
	}

	library, err := elf.Open(installed("lib/libmpi_abi.so.1"))
	if err != nil {
		t.Fatal(err)
	}
	defer library.Close()
	symbols, _ := library.DynamicSymbols() // without them, every function is reported
	functions := matches(function, theirs)
	for _, name := range functions {
		if !slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == name && s.Section != elf.SHN_UNDEF }) {
			t.Errorf("the library lacks %s", name)
		}
	}
	if len(functions) != 2*662 || len(got) < 300 {
		t.Errorf("compared %d functions and %d constants", len(functions), len(got))
	}
}

func TestErrorHandlerMayThrow(t *testing.T) {
	pass(t, nil, compile(t, nil, installed("bin/mpicxx"), "testdata/throw.cc"))
}

func TestPkgConfigFindsTheLibrary(t *testing.T) {
	program := filepath.Join(t.TempDir(), "objects")
	run(t, []string{"PKG_CONFIG_PATH=" + installed("lib/pkgconfig"), "PROGRAM=" + program},
		"sh", "-c", `eval "cc testdata/objects.c -o \"\$PROGRAM\" $(pkg-config --cflags --libs methane)"`)
	pass(t, nil, program)
}

func TestCMakeFindsTheLibrary(t *testing.T) {
	dir := t.TempDir()
	run(t, nil, "cmake", "-S", "testdata", "-B", dir, "-DMPI_HOME="+prefix)
	run(t, nil, "cmake", "--build", dir)
	pass(t, nil, filepath.Join(dir, "objects"))
	pass(t, nil, filepath.Join(dir, "throw"))
}
