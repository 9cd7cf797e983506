package main

import (
	"fmt"
	"go/format"
	"strings"
)

// A source is text that is being generated.
type source struct{ strings.Builder }

func (s *source) line(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

func (s *source) formatted() string {
	return string(must(format.Source([]byte(generated + s.String()))))
}

// constants declares the constants for Go. Datatypes and operations get a prefix,
// since they have names like INT and MAX.
func constants() string {
	var s, typeNames source
	named := map[int64]bool{} // a datatype's later names are aliases
	s.line("package abi")
	for _, f := range readConstants() {
		prefix := map[string]string{"MPI_Datatype": "Type", "MPI_Op": "Op"}[f.Type]
		goType := ""
		if f.Type == "class" {
			goType = "Class"
		} else if first := f.Constants[0]; strings.HasSuffix(first.Name, "_NULL") && first.Value > 0 {
			goType = "Handle"
		}
		s.line("\nconst (")
		for _, c := range f.Constants {
			name := camel(c.Name)
			if !strings.HasSuffix(name, "Null") {
				name = prefix + name
			}
			s.line("%s %s = %d", name, goType, c.Value)
			if prefix == "Type" && !named[c.Value] {
				named[c.Value] = true
				typeNames.line(`%s: "MPI_%s",`, name, c.Name)
			}
		}
		s.line(")")
	}
	s.line("\n// TypeNames holds the names of the predefined datatypes.")
	s.line("var TypeNames = map[Handle]string{\n%s}", &typeNames)
	return s.formatted()
}

// stubs holds, for each function, the Go that checks and converts its parameters.
func stubs() string {
	var s, entries source
	s.line("package front\n\nimport (")
	for path := range strings.FieldsSeq("cabi/internal/abi core/coll core/construct core/rma/access") {
		s.line(`"github.com/methane/methane/%s"`, path)
	}
	s.line(")\n\nvar stubs = [...]func(*Frame) int32{")
	for entry, f := range readFunctions() {
		s.line("%d: func(f *Frame) int32 { // MPI_%s\nc := call{Frame: f}", entry, f.name)
		s.stub(f)
		s.line("return c.end()\n},")
		entries.line(`{"MPI_%s", %s},`, f.name, f.waitKind)
	}
	s.line("}\n\nvar entries = [...]entry{\n%s}", &entries)
	return s.formatted()
}

// The pieces of one function's stub.
type pieces struct {
	blamed, inputs, notes, stores source
	args, results                 []string
}

var (
	collectiveKinds = strings.NewReplacer(
		"Alltoallw", "Alltoallv",
		"ReduceScatterBlock", "ReduceScatter",
		"ReduceScatter", "ReduceScatterv")
	// recipeLists says, by an integer's width, where MPI_Type_get_contents returns it.
	recipeLists = map[string]string{"narrow": "asInteger", "c.width()": "asCount", "wide": "asAddress"}
)

func (s *source) stub(f function) {
	if f.operator == "->" {
		s.line("c.err = %s", f.work)
		return
	}
	var p pieces
	if f.is("*") {
		s.line("a := &coll.Args{Kind: coll.%s, KeepUsable: true}", collectiveKinds.Replace(camel(f.collective)))
		p.args = []string{"a"}
	}
	word := 0
	for _, param := range f.params {
		p.add(f, param, word)
		word += len(param.c)
	}
	// The object whose handler takes the errors is looked up before anything can fail.
	s.WriteString(p.blamed.String() + p.inputs.String())
	work := f.expression(p.args)
	if f.is("^") {
		s.line("turns := comm.turnsTaken()")
	}
	if f.is("*") {
		s.line("if c.err == nil {\nc.err = %s\n}", work)
		form := map[bool]string{false: "Ordinary", true: "Init"}[f.form == "persist"]
		s.line("if c.err != nil {\ncomm.skip(coll.%s, \"MPI_%s\", c.err)\n}", form, f.name)
		work, f.operator = "comm."+f.form+"(a)", "=>"
	}
	if !f.is("?") {
		s.line("if c.err == nil {")
	}
	if f.is("%") {
		combiner := strings.TrimPrefix(strings.TrimPrefix(camel(f.name), "Type"), "Create")
		s.line("r := &recipe{combiner: abi.Combiner%s, large: c.width() == wide}\n%s", combiner, &p.notes)
		work = "r.define(" + work + ")"
	}
	results := strings.Join(p.results, ", ")
	switch {
	case f.operator == ":=" && results == "":
		s.line("%s", work)
	case f.operator == ":=":
		s.line("%s := %s", results, work)
	case results == "":
		s.line("c.err = %s", work)
	default:
		s.line("%s, err := %s\nc.err = err", results, work)
	}
	if f.is("?") {
		s.line("if c.err == nil {")
	}
	s.line("%s}", &p.stores)
	if f.is("^") {
		s.line(`comm.keepTurn(turns, "MPI_%s", c.err)`, f.name)
	}
}

// expression returns the Go that does the function's work.
func (f function) expression(args []string) string {
	if f.operator != "=" {
		return f.work
	}
	name, constants, found := strings.Cut(strings.TrimSuffix(f.work, ")"), "(")
	if name[0] == '.' {
		name, args = args[0]+name, args[1:]
	}
	if found {
		args = append([]string{constants}, args...)
	}
	if f.is("?") {
		args = append(args, "c.err")
	}
	return name + "(" + strings.Join(args, ", ") + ")"
}

// add handles the parameter whose first C parameter is the given word of the frame.
func (s *pieces) add(f function, p param, word int) {
	if p.mark == ">" {
		s.addResult(p, word)
		return
	}
	to := &s.inputs
	if p.blamed && p.mark != "~" {
		to = &s.blamed
	}
	to.line("%s := %s", p.name, p.read(word))
	switch {
	case p.name == "root" && f.is("*"):
		to.line("a.Root = root")
	case p.unused:
		to.line("_ = %s", p.name)
	default:
		s.args = append(s.args, p.name)
	}
	if p.mark == "!" {
		s.stores.line("c.freed(%d, %s)", word, p.null)
	}
	values := p.name
	if p.length != "" {
		values += "..."
	}
	if p.null != "" {
		s.notes.line("r.types = append(r.types, %s)", values)
	} else {
		s.notes.line("r.note(%s, %s)", recipeLists[p.width], values)
	}
}

func (s *pieces) addResult(p param, word int) {
	s.results = append(s.results, p.name)
	switch {
	case p.length != "":
		s.stores.line("c.fail(c.array(%d, %s).write(%s, %s))", word, p.width, p.length, p.name)
		return
	case p.width != "":
		s.stores.line("c.array(%d, %s).set(0, %s)", word, p.width, p.name)
	case p.null != "":
		s.stores.line("c.setHandle(%d, %s, %s)", word, p.name, p.null)
	default:
		s.stores.line("c.%s(%d, %s)", p.set, word, p.name)
	}
	for i := range p.c {
		s.inputs.line("c.need(%d)", word+i)
	}
}

// read returns the Go expression for an input.
func (p param) read(word int) string {
	at := fmt.Sprint(word)
	isArray := p.mark == "[" || p.mark == "]"
	if p.width != "" && p.mark != "" {
		at += ", " + p.width
	}
	switch {
	case len(p.c) == 0:
		return p.get
	case p.length != "":
		return fmt.Sprintf("c.%sList(%s, %s)", p.get, at, p.length)
	case isArray && p.width != "":
		return "c.array(" + at + ")"
	case isArray:
		return "c.address(" + at + ")"
	case p.mark == "&" && p.width != "":
		return "c.cell(" + at + ")"
	case p.mark == "&":
		return "c.handleCell(" + at + ")"
	case p.mark == "~":
		return "c.handle(" + at + ")"
	case p.mark == "*" && p.null == "":
		return "c.required(" + at + ")"
	case p.mark != "":
		at = "*c.handleCell(" + at + ")"
	case p.null != "":
		at = "c.handle(" + at + ")"
	}
	return "c." + p.get + "(" + at + ")"
}
