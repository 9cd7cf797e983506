// Package manual hands the fenced blocks of README.md and docs/ to the tests that run them.
//
// The words after a block's opening fence are its [Kind], and a block of any other kind
// fails the tests. Renderers show none of them, and read only the first.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

// A Kind says how a block is tested.
type Kind string

// The kinds. A newcomer has Go, git and make, but no C compiler.
const (
	Code    Kind = "go"         // is part of a program or an Example that the tests run
	Output  Kind = "text"       // is what an Example prints
	Module  Kind = "sh module"  // a newcomer runs it in a new module, which holds examples/hello
	Clone   Kind = "sh clone"   // a newcomer runs it in a clone
	Archive Kind = "sh archive" // a newcomer runs it beside a release archive and a module "hello"
	Desk    Kind = "sh desk"    // runs in a folder from [NewDesk]
	Cluster Kind = "sh cluster" // the same, in tests/cluster, with the hosts h1 and h2 and Slurm
	Session Kind = "console"    // a line "$ mpiexec ..." and what it prints; internal/mpiexec compares them
	Config  Kind = "sh config"  // internal/mpiexec runs it as a config file
)

var kinds = []Kind{Code, Output, Module, Clone, Archive, Desk, Cluster, Session, Config}

// A Block is the text between two fences.
type Block struct{ Page, Text string }

// Root returns the repository's folder.
func Root(t testing.TB) string {
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("this test is outside the repository", err)
	return ""
}

// files returns the files that match patterns, by their paths in the repository.
func files(t testing.TB, patterns ...string) (names []string) {
	t.Helper()
	root := Root(t)
	for _, pattern := range patterns {
		found, err := fs.Glob(os.DirFS(root), pattern)
		if len(found) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		names = append(names, found...)
	}
	return names
}

func pages(t testing.TB) []string { return files(t, "README.md", "docs/*.md") }

func read(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), name))
	check(t, err)
	return string(text)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var fenced = regexp.MustCompile("(?ms)^[ >]*(?:```|~~~)([^\n]*)\n(.*?)^[ >]*(?:```|~~~)")

// Blocks returns the blocks of a kind, of which there must be some, in the manual's order.
func Blocks(t testing.TB, kind Kind) (blocks []Block) {
	t.Helper()
	for _, page := range pages(t) {
		for _, match := range fenced.FindAllStringSubmatch(read(t, page), -1) {
			if found := Kind(match[1]); found == kind {
				blocks = append(blocks, Block{page, match[2]})
			} else if !slices.Contains(kinds, found) {
				t.Errorf("%s: no test runs this block. Open it with one of %q, which tests/manual explains:\n%s", page, kinds, match[0])
			}
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no block of the kind %q", kind)
	}
	return blocks
}

// Pages is like [Blocks], but joins the blocks of each page.
func Pages(t testing.TB, kind Kind) (joined []Block) {
	t.Helper()
	for _, b := range Blocks(t, kind) {
		if last := len(joined) - 1; last >= 0 && joined[last].Page == b.Page {
			joined[last].Text += b.Text
		} else {
			joined = append(joined, b)
		}
	}
	return joined
}
