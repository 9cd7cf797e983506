package main

import (
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	//go:embed constants.txt
	constantsText string
	//go:embed functions.txt
	functionsText string
)

// rows returns the lines of a table, without comments and with continuations joined.
func rows(text string) []string {
	lines := strings.Split(strings.ReplaceAll(text, "\n  ", " "), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" || line[0] == '#' })
}

// A family is a row of constants of one C type.
type family struct {
	Type      string
	Constants []constant
}

type constant struct {
	Name  string
	Value int64
}

func readConstants() (families []family, err error) {
	for _, row := range rows(constantsText) {
		ctype, names, _ := strings.Cut(row, ":")
		f, value := family{Type: ctype}, int64(0)
		for field := range strings.FieldsSeq(names) {
			name, number, given := strings.Cut(field, "=")
			value++
			if given {
				if value, err = strconv.ParseInt(number, 0, 64); err != nil {
					return nil, fmt.Errorf("constant %s: %w", name, err)
				}
			}
			f.Constants = append(f.Constants, constant{name, value})
		}
		families = append(families, f)
	}
	return families, nil
}

// A function is one entry point, with its large-count twin if it has one.
type function struct {
	name        string
	twin        bool
	constructor bool
	takesError  bool // it is called even if an argument is bad
	params      []param
	waitKind    string // blocking, polling or local

	goName string
	goArgs []string // that come before the parameters
	goCall string   // if set, it replaces all of the above
	form   string   // the method of a communicator that takes a collective's description
}

type param struct {
	kind
	name   string
	mark   string
	unused bool
}

var (
	rowSyntax   = regexp.MustCompile(`^(\w+)(\+?)([*^]?\??)([^=]*)(?:=> (.+)|= (\w+)(?:\((.+)\))?)?$`)
	paramSyntax = regexp.MustCompile(`^(-?)([>&\[\]~!]?)(\w+)(?::(\w+)|:\{(.+)\})?$`)
)

func readFunctions() (all []function, err error) {
	var waitKind string
	for _, row := range rows(functionsText) {
		if row[0] == '@' {
			waitKind = row[1:]
			continue
		}
		m := rowSyntax.FindStringSubmatch(row)
		if m == nil {
			return nil, fmt.Errorf("malformed row %q", row)
		}
		f := function{name: m[1], twin: m[2] != "", waitKind: waitKind}
		f.constructor, f.takesError = strings.Contains(m[3], "^"), strings.Contains(m[3], "?")
		f.goCall, f.goName, f.goArgs = m[5], m[6], strings.Fields(m[7])
		if f.goName == "" {
			f.goName = strings.ToLower(f.name[:1]) + camel(f.name)[1:]
		}
		if f.params, err = readParams(m[4]); err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
		if m[3] != "*" {
			all = append(all, f)
			continue
		}
		all = append(all, f.inForm("run", f.name, ""))
		f.waitKind = "polling"
		all = append(all,
			f.inForm("begin", "I"+strings.ToLower(f.name), ">request"),
			f.inForm("persist", f.name+"_init", "-info >request"))
	}
	return all, nil
}

func (f function) inForm(form, name, moreParams string) function {
	more, _ := readParams(moreParams) // a constant
	f.form, f.name, f.params = form, name, slices.Concat(f.params, more)
	return f
}

func readParams(text string) (params []param, _ error) {
	for field := range strings.FieldsSeq(text) {
		m := paramSyntax.FindStringSubmatch(field)
		if m == nil {
			return nil, fmt.Errorf("malformed parameter %q", field)
		}
		p, known := param{unused: m[1] != "", mark: m[2], name: m[3]}, true
		switch {
		case m[5] != "":
			p.kind = opaque(strings.Replace(m[5], "const_", "const ", 1))
		case m[4] != "":
			p.kind, known = kinds[m[4]]
		default:
			if p.kind, known = kinds[p.name]; !known {
				p.kind, known = kinds["int"]
			}
		}
		if !known {
			return nil, fmt.Errorf("unknown kind in %q", field)
		}
		params = append(params, p)
	}
	return params, nil
}

// camel turns ERR_NO_MEM into ErrNoMem.
func camel(name string) string {
	words := strings.Split(strings.ToLower(name), "_")
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}
