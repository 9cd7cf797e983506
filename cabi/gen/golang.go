package main

import (
	"fmt"
	"go/format"
	"io"
	"slices"
	"strings"
)

func writeGo(w io.Writer, source string) error {
	formatted, err := format.Source([]byte(generated + "\n" + source))
	if err == nil {
		_, err = w.Write(formatted)
	}
	return err
}

// writeConstants declares the constants for Go. Datatypes and operations get a prefix,
// since they have names like INT and MAX.
func writeConstants(w io.Writer, t tables) error {
	var b, names strings.Builder
	b.WriteString("package abi\n")
	for _, f := range t.families {
		prefix := map[string]string{"MPI_Datatype": "Type", "MPI_Op": "Op"}[f.Type]
		goType := ""
		if f.Type == "class" {
			goType = "Class"
		} else if strings.HasSuffix(f.Constants[0].Name, "_NULL") && f.Constants[0].Value > 0 {
			goType = "Handle"
		}
		b.WriteString("\nconst (\n")
		for _, c := range f.Constants {
			name := camel(c.Name)
			if !strings.HasSuffix(name, "Null") {
				name = prefix + name
			}
			fmt.Fprintf(&b, "%s %s = %d\n", name, goType, c.Value)
			if prefix == "Type" {
				fmt.Fprintf(&names, "{%s, %q},\n", name, "MPI_"+c.Name)
			}
		}
		b.WriteString(")\n")
	}
	fmt.Fprintf(&b, "\nvar typeNames = [...]typeName{\n%s}\n", &names)
	return writeGo(w, b.String())
}

// writeStubs writes, for each function, the Go that checks and converts its parameters.
func writeStubs(w io.Writer, t tables) error {
	var b, names, waitKinds strings.Builder
	const module = "github.com/methane/methane"
	fmt.Fprintf(&b, "package front\n\nimport (\n%q\n%q\n)\n\n", module+"/core/coll", module+"/cabi/internal/abi")
	b.WriteString("var stubs = [...]func(*Frame) int32{\n")
	for entry, f := range t.functions {
		fmt.Fprintf(&b, "%d: func(f *Frame) int32 { // MPI_%s\nc := call{Frame: f}\n%s\nreturn c.end()\n},\n", entry, f.name, f.stub())
		fmt.Fprintf(&names, "%q,", f.name)
		fmt.Fprintf(&waitKinds, "%s,", f.waitKind)
		if entry%6 == 5 {
			names.WriteString("\n")
			waitKinds.WriteString("\n")
		}
	}
	fmt.Fprintf(&b, "}\n\nvar entryNames = [...]string{\n%s\n}\n", &names)
	fmt.Fprintf(&b, "\nvar waitKinds = [...]waitKind{\n%s\n}\n", &waitKinds)
	return writeGo(w, b.String())
}

// A stub collects the pieces of one function's Go.
type stub struct {
	inputs   []input
	args     []string
	results  []string
	checks   []string
	stores   []string
	comm     string
	commWord int // of the first communicator
}

type input struct {
	name, value string
	first       bool
}

func (f function) stub() string {
	if f.goCall != "" {
		return "c.err = " + f.goCall
	}
	s, word := stub{args: f.goArgs}, 0
	for i, p := range f.params {
		s.add(p, fmt.Sprint("p", i), word)
		word += len(p.c)
	}
	// The object whose handler takes the errors is looked up before anything can fail.
	if i := slices.IndexFunc(s.inputs, func(in input) bool { return in.first }); i > 0 {
		s.inputs[0], s.inputs[i] = s.inputs[i], s.inputs[0]
	}
	var names, values []string
	for _, in := range s.inputs {
		names, values = append(names, in.name), append(values, in.value)
	}
	if f.takesError {
		s.args = append(s.args, "c.err")
	}
	invoke := fmt.Sprintf("%s(%s)", f.goName, strings.Join(s.args, ", "))
	if f.form != "" {
		names, values = append(names, "a"), append(values, "new(coll.Args)")
		invoke = fmt.Sprintf("%s.%s(a, %s(a, %s))", s.comm, f.form, f.goName, strings.Join(s.args, ", "))
	}
	body := "c.err = " + invoke
	if len(s.results) > 0 {
		body = fmt.Sprintf("%s, err := %s\nc.err = err", strings.Join(s.results, ", "), invoke)
	}
	var lines []string
	if slices.ContainsFunc(names, func(name string) bool { return name != "_" }) {
		lines = []string{strings.Join(names, ", ") + " := " + strings.Join(values, ", ")}
	} else if len(names) > 0 {
		lines = []string{strings.Join(names, ", ") + " = " + strings.Join(values, ", ")}
	}
	if f.takesError {
		lines = slices.Concat(lines, s.checks, []string{body, "if err == nil {"})
	} else {
		condition := strings.Join(append([]string{"c.err == nil"}, s.checks...), " && ")
		lines = append(lines, "if "+condition+" {", body)
	}
	code := strings.Join(append(lines, s.stores...), "\n") + "\n}"
	if f.form != "" {
		form := map[bool]string{false: "Ordinary", true: "Init"}[f.form == "persist"]
		return fmt.Sprintf("%s else {\n%s.skip(coll.%s, %q, c.err)\n}", code, s.comm, form, "MPI_"+f.name)
	}
	if f.constructor {
		return fmt.Sprintf("t := turnOn(c.handle(%d))\n%s\nt.keep(&c)", s.commWord, code)
	}
	return code
}

// add handles the parameter whose first C parameter is the given word of the frame.
func (s *stub) add(p param, name string, word int) {
	if p.mark == ">" {
		s.addResult(p, name, word)
		return
	}
	if p.unused {
		name = "_"
	} else {
		s.args = append(s.args, name)
	}
	if p.null == "abi.CommNull" && s.comm == "" {
		s.comm, s.commWord = name, word
	}
	if p.mark == "!" {
		s.stores = append(s.stores, fmt.Sprintf("c.freed(%d, %s)", word, p.null))
	}
	s.inputs = append(s.inputs, input{name, p.read(word), p.handles && p.mark != "~"})
}

func (s *stub) addResult(p param, name string, word int) {
	s.results = append(s.results, name)
	for i := range p.c {
		s.checks = append(s.checks, fmt.Sprintf("c.has(%d)", word+i))
	}
	store := fmt.Sprintf("c.%s(%d, %s)", p.set, word, name)
	if p.width != "" {
		store = fmt.Sprintf("c.array(%d, %s).set(0, %s)", word, p.width, name)
	} else if p.null != "" {
		store = fmt.Sprintf("c.setHandle(%d, %s, %s)", word, name, p.null)
	}
	s.stores = append(s.stores, store)
}

// read returns the Go expression for an input.
func (p param) read(word int) string {
	switch isArray := p.mark == "[" || p.mark == "]"; {
	case len(p.c) == 0:
		return fmt.Sprintf("c.%s()", p.get)
	case isArray && p.width != "":
		return fmt.Sprintf("c.array(%d, %s)", word, p.width)
	case isArray:
		return fmt.Sprintf("c.handles(%d)", word)
	case p.mark == "&" && p.width != "":
		return fmt.Sprintf("c.cell(%d, %s)", word, p.width)
	case p.mark == "&":
		return fmt.Sprintf("c.handleCell(%d)", word)
	case p.mark == "~":
		return fmt.Sprintf("c.handle(%d)", word)
	case p.mark == "!":
		return fmt.Sprintf("c.%s(*c.handleCell(%d))", p.get, word)
	case p.null != "":
		return fmt.Sprintf("c.%s(c.handle(%d))", p.get, word)
	}
	return fmt.Sprintf("c.%s(%d)", p.get, word)
}
