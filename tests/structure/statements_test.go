package structure

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"testing"
)

// hidesAnAction reports whether an if or a switch starts with a statement that it does not test:
// a call, a send, or an assignment of which its conditions mention nothing.
func hidesAnAction(node ast.Node) bool {
	var init ast.Stmt
	var conditions []ast.Expr
	switch s := node.(type) {
	case *ast.IfStmt:
		init, conditions = s.Init, []ast.Expr{s.Cond}
	case *ast.SwitchStmt:
		init = s.Init
		if s.Tag != nil {
			conditions = append(conditions, s.Tag)
		}
		for _, clause := range s.Body.List {
			conditions = append(conditions, clause.(*ast.CaseClause).List...)
		}
	}
	var assigned []ast.Expr
	switch s := init.(type) {
	case nil:
		return false
	case *ast.AssignStmt:
		assigned = s.Lhs
	case *ast.IncDecStmt:
		assigned = []ast.Expr{s.X}
	}
	for _, condition := range conditions {
		for part := range ast.Preorder(condition) {
			e, ok := part.(ast.Expr)
			if ok && slices.ContainsFunc(assigned, func(a ast.Expr) bool { return types.ExprString(a) == types.ExprString(e) }) {
				return false
			}
		}
	}
	return true
}

func TestHidesAnAction(t *testing.T) {
	for statement, want := range map[string]bool{
		"if d.unlock(); late {}":           true,
		"if w.parked = true; w.ready {}":   true,
		"if c <- 1; done {}":               true,
		"if n := f(); ok { g(n) }":         true,
		"switch r.stats = on; { case x: }": true,
		"if err := f(); err != nil {}":     false,
		"if t.turn++; t.turn > n {}":       false,
		"if _, ok = m[k]; !ok {}":          false,
		"switch n := f(); { case n > 0: }": false,
		"if late {}":                       false,
	} {
		function, err := parser.ParseExprFrom(token.NewFileSet(), "", "func() { "+statement+" }", 0)
		if err != nil || hidesAnAction(function.(*ast.FuncLit).Body.List[0]) != want {
			t.Errorf("%s: want %t (%v)", statement, want, err)
		}
	}
}

func TestOneActionToALine(t *testing.T) {
	for _, f := range sources(t) {
		if ast.IsGenerated(f.File) {
			continue
		}
		for node := range ast.Preorder(f.File) {
			if hidesAnAction(node) {
				t.Errorf("%s: the condition does not test the statement before it; give that a line of its own", positions.Position(node.Pos()))
			}
		}
	}
}

func TestCommandsAreSmallMainPackages(t *testing.T) {
	const mostLines = 200
	lines := map[string]int{}
	for _, f := range sources(t) {
		if !within(f.name, "cmd") || f.isTest() {
			continue
		}
		lines[f.folder()] += positions.File(f.Pos()).LineCount()
		if f.Name.Name != "main" {
			t.Errorf("%s is not in a main package", f.name)
		}
	}
	for folder, n := range lines {
		if n > mostLines {
			t.Errorf("%s has %d lines; move its logic to a package under internal", folder, n)
		}
	}
}
