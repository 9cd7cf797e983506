package structure

import (
	"slices"
	"strings"
	"testing"
)

// layers lists the module's folders from the top down. A package belongs to the longest entry
// that contains it. It may import the packages of that entry and those of later rows, so two
// entries of one row know nothing of each other.
var layers = [][]string{
	{"cmd", "examples", "bench", "tests", "internal/asmgen"},
	{"internal/mpibench", "internal/mpiexec", "internal/testkit"},
	{"mpi", "cabi"},
	{"core"},
	{"ch4"},
	{"ch4/conn"},
	{"ch4/match", "ch4/progress"},
	{"op"},
	{"datatype", "shmmod"},
	{"netmod"},
	{"internal/launch"},
	{"internal/control", "internal/pmi", "internal/trace"},
	{"internal/explain", "internal/topology", "internal/shortage", "internal/spin"},
	// The address tables import nothing, and traces and reports of hangs name processes by their ids.
	{"av", "internal/clofork", "internal/fault", "internal/fifo", "internal/mem", "internal/tune", "internal/version"},
}

// layerOf returns the entry of layers that a package belongs to, or "", and its row.
func layerOf(pkg string) (entry string, row int) {
	for i, entries := range layers {
		for _, e := range entries {
			if within(pkg, e) && len(e) > len(entry) {
				entry, row = e, i
			}
		}
	}
	return entry, row
}

func TestImportsPointDown(t *testing.T) {
	for _, f := range sources(t) {
		from, fromRow := layerOf(f.folder())
		if from == "" {
			t.Errorf("%s has no place in the list of layers", f.name)
		}
		if from == "" || f.isTest() { // a test may drive its package from above
			continue
		}
		for _, imported := range f.imports() {
			pkg, ours := strings.CutPrefix(imported, module)
			if to, toRow := layerOf(pkg); ours && to != from && toRow <= fromRow {
				t.Errorf("%s imports %s, which is not below it", f.name, pkg)
			}
		}
	}
}

// Loading the C library would add 7% to the start of a small job.
func TestMpiexecNeedsNoC(t *testing.T) {
	packages := listPackages(t)
	imported := packages[module+"cmd/mpiexec"].Deps
	if !slices.Contains(imported, module+"internal/pmi") {
		t.Fatalf("mpiexec's imports are %v", imported)
	}
	for _, name := range imported {
		if len(packages[name].CgoFiles) > 0 {
			t.Errorf("mpiexec imports %s, which uses cgo", name)
		}
	}
}
