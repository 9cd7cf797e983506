// Package structure tests the shape of the module's source: which package may import which,
// where unsafe is used, and how statements are written.
package structure

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/methane/methane/"
)

// A file is a Go file of the module, whatever its build constraints.
type file struct {
	*ast.File
	name string // from the module's root
}

func (f file) folder() string { return path.Dir(f.name) }
func (f file) isTest() bool   { return strings.HasSuffix(f.name, "_test.go") }

func (f file) imports() (paths []string) {
	for _, spec := range f.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
		paths = append(paths, imported)
	}
	return paths
}

var positions = token.NewFileSet()

var parseModule = sync.OnceValues(func() (files []file, err error) {
	tree := os.DirFS(root)
	err = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || entry.Name()[0] == '.' || name == "build"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"):
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		parsed, err := parser.ParseFile(positions, name, text, parser.ParseComments|parser.SkipObjectResolution)
		files = append(files, file{parsed, name})
		return err
	})
	return files, err
})

func sources(t *testing.T) []file {
	files, err := parseModule()
	if err != nil || len(files) == 0 {
		t.Fatalf("read %d files: %v", len(files), err)
	}
	return files
}

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }
