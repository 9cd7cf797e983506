package manual

import (
	"cmp"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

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

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func expectWithin(t *testing.T, tested string, kind Kind) {
	tested = squeeze(tested)
	for _, b := range Blocks(t, kind) {
		if !strings.Contains(tested, squeeze(b.Text)) {
			t.Errorf("%s: no example that runs has this:\n%s", b.Page, b.Text)
		}
	}
}

func TestSnippetsComeFromCodeThatRuns(t *testing.T) {
	var code, printed strings.Builder
	for _, name := range files(t, "examples/*/main.go") {
		code.WriteString(read(t, name))
	}
	for _, name := range files(t, "examples/example_test.go", "mpi/*example_test.go", "mpi/*/example_test.go") {
		source := read(t, name)
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ParseComments)
		check(t, err)
		code.WriteString(source)
		for _, example := range doc.Examples(file) {
			printed.WriteString(example.Output)
			if example.Output == "" && !example.EmptyOutput {
				t.Errorf("%s: Example%s states no output, so it is never run", name, example.Name)
			}
		}
	}
	expectWithin(t, code.String(), Code)
	expectWithin(t, printed.String(), Output)
}

// Commands within a sentence or a table are not run, as many take an hour or have placeholders.
func TestCommandsInTheTextNameWhatExists(t *testing.T) {
	var text, rules, tests string
	for _, page := range pages(t) {
		text += read(t, page)
	}
	for _, name := range files(t, "Makefile", "*.mk") {
		rules += read(t, name)
	}
	for _, name := range files(t, "*/*_test.go", "*/*/*_test.go") {
		tests += strings.Join(regexp.MustCompile(`\nfunc (Test|Benchmark|Fuzz)\w+`).FindAllString(read(t, name), -1), "")
	}
	for _, target := range matches(t, "`make ([a-z][\\w-]*)", text) {
		if !regexp.MustCompile(`(?m)^` + target + `:`).MatchString(rules) {
			t.Errorf("there is no target %q", target)
		}
	}
	for _, pattern := range matches(t, "`[^`\n]*go test [^`]*-(?:run|bench|fuzz) '?([A-Z][\\w|]*)", text) {
		for name := range strings.SplitSeq(pattern, "|") {
			if !strings.Contains(tests, name) {
				t.Errorf("no test is named like %q", name)
			}
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`") // where a generic call looks like a link
	for _, page := range files(t, "*.md", "docs/*.md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(match[1], filepath.Base(page)))
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(match[2], "-", `\W+`) + `$`)
			if _, err := os.Stat(filepath.Join(Root(t), target)); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if match[2] != "" && !heading.MatchString(read(t, target)) {
				t.Errorf("%s: %s has no heading %q", page, target, match[2])
			}
		}
	}
}

// declared returns the names in package mpi and those below it, with members as "Type.Name".
func declared(t *testing.T) map[string]bool {
	names := map[string]bool{}
	for _, name := range files(t, "mpi/*.go", "mpi/*/*.go") {
		file, err := parser.ParseFile(token.NewFileSet(), name, read(t, name), parser.SkipObjectResolution)
		check(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				names[node.Name.Name] = true
				if node.Recv != nil {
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
		for _, name := range matches(t, "`([A-Z][a-z]\\w*(?:\\.\\w+)?)`", read(t, "docs/"+page)) {
			if !names[name] {
				t.Errorf("%s mentions %s, which does not exist", page, name)
			}
		}
	}
}
