package structure

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

// borders lists the files outside internal/mem that may use unsafe, and what each borders on.
var borders = map[string]string{
	"cabi/cabi.go":                        "C",
	"internal/pmi/pmix/pmix.go":           "C",
	"netmod/internal/clib/clib.go":        "C",
	"netmod/internal/clib/hooks_linux.go": "C",
	"netmod/ofi/endpoint.go":              "C",
	"datatype/blocks.go":                  "assembly: the same loops in Go",
	"op/kernel.go":                        "assembly: the same loops in Go",
	"internal/topology/move_linux.go":     "raw system calls",
	"netmod/tcp/system_linux.go":          "raw system calls",
	"shmmod/system_linux.go":              "raw system calls",
}

func (f file) mayBeUnsafe() bool {
	return f.isTest() || within(f.name, "internal/mem") || borders[f.name] != ""
}

func TestOnlyBordersImportUnsafe(t *testing.T) {
	imported := map[string]bool{}
	for _, f := range sources(t) {
		imported[f.name] = slices.Contains(f.imports(), "unsafe")
		if imported[f.name] && !f.mayBeUnsafe() {
			t.Errorf("%s imports unsafe; use package mem", f.name)
		}
	}
	for name := range borders {
		if !imported[name] {
			t.Errorf("%s does not import unsafe, and must leave the list", name)
		}
	}
}

type listedPackage struct {
	ImportPath, Export string
	GoFiles, CgoFiles  []string
	Deps               []string
}

func listPackages(t *testing.T) map[string]listedPackage {
	if _, err := exec.LookPath("go"); err != nil || testing.Short() {
		t.Skip("it compiles the whole module")
	}
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-json=ImportPath,Export,GoFiles,CgoFiles,Deps", "./...")
	list.Dir, list.Stderr = root, os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string]listedPackage{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listedPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		packages[p.ImportPath] = p
	}
	return packages
}

// mem.Pointer is unsafe.Pointer, so a file could convert one without importing unsafe.
func TestOnlyBordersConvertPointers(t *testing.T) {
	packages := listPackages(t)
	config := types.Config{
		Importer:    importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) { return os.Open(packages[path].Export) }),
		FakeImportC: true,
		Error:       func(error) {}, // C's names have no types here
	}
	byFolder := map[string][]file{}
	for _, f := range sources(t) {
		p := packages[module+f.folder()]
		if slices.Contains(slices.Concat(p.GoFiles, p.CgoFiles), path.Base(f.name)) {
			byFolder[f.folder()] = append(byFolder[f.folder()], f)
		}
	}
	allowed := 0
	for folder, files := range byFolder {
		info := types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		var trees []*ast.File
		for _, f := range files {
			trees = append(trees, f.File)
		}
		if _, err := config.Check(module+folder, positions, trees, &info); err != nil && packages[module+folder].CgoFiles == nil {
			t.Errorf("%s: %v", folder, err)
		}
		for _, f := range files {
			for node := range ast.Preorder(f.File) {
				switch call, _ := node.(*ast.CallExpr); {
				case call == nil || !convertsPointer(&info, call):
				case f.mayBeUnsafe():
					allowed++
				default:
					t.Errorf("%s: %s converts a pointer; use package mem", positions.Position(call.Pos()), types.ExprString(call))
				}
			}
		}
	}
	if allowed == 0 {
		t.Error("not even the conversions of package mem were found")
	}
}

func convertsPointer(info *types.Info, call *ast.CallExpr) bool {
	isPointer := func(e ast.Expr) bool {
		kind := info.TypeOf(e)
		return kind != nil && kind.Underlying() == types.Typ[types.UnsafePointer]
	}
	return info.Types[call.Fun].IsType() && (isPointer(call.Fun) || isPointer(call.Args[0]))
}

// A linkname or a nosplit mark rests on the runtime's internals, as unsafe does.
func TestOnlyMemReachesIntoTheRuntime(t *testing.T) {
	for _, f := range sources(t) {
		for _, group := range f.Comments {
			for _, comment := range group.List {
				directive, _, _ := strings.Cut(comment.Text, " ")
				if (directive == "//go:linkname" || directive == "//go:nosplit") && !within(f.name, "internal/mem") {
					t.Errorf("%s: %s belongs in package mem", positions.Position(comment.Pos()), directive)
				}
			}
		}
	}
}
