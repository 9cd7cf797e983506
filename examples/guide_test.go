package examples

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func files(t *testing.T, patterns ...string) (names []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := filepath.Glob(pattern)
		if len(found) == 0 {
			t.Fatalf("no file matches %s: %v", pattern, err)
		}
		names = append(names, found...)
	}
	return names
}

// matches returns what a pattern's first group matches in text, which must be something.
func matches(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

func TestTheGuidesSnippetsComeFromCodeThatRuns(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var tested strings.Builder
	for _, name := range files(t, "*/main.go", "../mpi/example_test.go", "../mpi/*/example_test.go") {
		tested.WriteString(squeeze(read(t, name)))
	}
	for _, snippet := range matches(t, "(?s)```go\n(.*?)```", read(t, "../docs/guide.md")+read(t, "../README.md")) {
		if !strings.Contains(tested.String(), squeeze(snippet)) {
			t.Errorf("no example has this:\n%s", snippet)
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]+)(?:#[\w-]+)?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`") // where a generic call looks like a link
	for _, page := range files(t, "../*.md", "../docs/*.md") {
		for _, target := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), target[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

// declared returns the names in package mpi and those below it, with members as "Type.Name".
func declared(t *testing.T) map[string]bool {
	names := map[string]bool{}
	for _, name := range files(t, "../mpi/*.go", "../mpi/*/*.go") {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if names[node.Name.Name] = true; node.Recv != nil {
					for part := range ast.Preorder(node.Recv.List[0].Type) {
						if owner, ok := part.(*ast.Ident); ok {
							names[owner.Name+"."+node.Name.Name] = true
						}
					}
				}
				return false
			case *ast.TypeSpec:
				names[node.Name.Name] = true
				for part := range ast.Preorder(node.Type) {
					if member, ok := part.(*ast.Ident); ok {
						names[node.Name.Name+"."+member.Name] = true
					}
				}
			case *ast.ValueSpec:
				for _, id := range node.Names {
					names[id.Name] = true
				}
			}
			return true
		})
	}
	return names
}

func TestTheDocumentedNamesExist(t *testing.T) {
	names := declared(t)
	for _, page := range []string{"guide.md", "c-names.md"} {
		for _, name := range matches(t, "`([A-Z][a-z]\\w*(?:\\.\\w+)?)`", read(t, "../docs/"+page)) {
			if !names[name] {
				t.Errorf("%s mentions %s, which does not exist", page, name)
			}
		}
	}
}
