package abi

import (
	"path/filepath"
	"slices"
	"testing"
)

// passMixed runs a program that exists in both languages, as testdata/NAME.c and
// testdata/NAME/main.go, in jobs that have ranks of both. A layout gives the language of each
// rank, as in "gcc". Each is run on shared memory and on the network, and its ranks get a new
// folder as their argument. Rank 0 prints "ok", as check.h and package check have it do.
func passMixed(t *testing.T, name string, layouts ...string) {
	t.Helper()
	programs := map[rune]string{'c': build(t, name), 'g': filepath.Join(t.TempDir(), name)}
	run(t, nil, "go", "build", "-o", programs['g'], "./testdata/"+name)
	for _, layout := range layouts {
		t.Run(layout, func(t *testing.T) {
			for _, env := range [][]string{nil, {"METHANE_SHM=0", "METHANE_NETMOD=tcp"}} {
				folder := t.TempDir()
				var ranks []string
				for _, language := range layout {
					ranks = append(ranks, ":", "-n", "1", programs[language], folder)
				}
				pass(t, env, slices.Concat([]string{installed("bin/mpiexec")}, ranks[1:])...)
			}
		})
	}
}
