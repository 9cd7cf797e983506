package abi

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// cabi/gen/calls.txt says which functions these are, and how each is called.
func TestCallsThatMoveDataTestOrAskDoNotAllocate(t *testing.T) {
	noteSources()
	dir := t.TempDir()
	write := func(name string, text []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, text, 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	overlay, err := json.Marshal(map[string]map[string]string{
		"Replace": {"cmd/libmpi_abi/count.go": "tests/abi/testdata/allocations/count.go"},
	})
	if err != nil {
		t.Fatal(err)
	}
	flags := "GOFLAGS=" + os.Getenv("GOFLAGS") + " '-overlay=" + write("overlay.json", overlay) + "'"
	run(t, []string{flags}, "make", "-C", "../..", "install-c", "PREFIX="+dir)
	write("calls_gen.h", []byte(run(t, nil, "go", "run", "../../cabi/gen", "-calls")))
	program := compile(t, nil, filepath.Join(dir, "bin/mpicc"), "testdata/allocations.c", "-I"+dir)
	// Memory that cannot have a huge page is looked at again and again, after so much traffic.
	const noCollapse = "METHANE_TUNE_HUGE_PAGE_TRAFFIC=1000000000000"
	pass(t, []string{"TMPDIR=" + dir, noCollapse}, job(2, program)...)
}
