package main

import (
	"cmp"
	_ "embed"
	"log"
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

func readConstants() (families []family) {
	for _, row := range rows(constantsText) {
		ctype, names, _ := strings.Cut(row, ":")
		f := family{Type: ctype}
		value := int64(0)
		for field := range strings.FieldsSeq(names) {
			name, number, _ := strings.Cut(field, "=")
			value = must(strconv.ParseInt(cmp.Or(number, strconv.FormatInt(value+1, 10)), 0, 64))
			f.Constants = append(f.Constants, constant{name, value})
		}
		families = append(families, f)
	}
	return families
}

// A function is one entry point, with its large-count twin if it has one.
// functions.txt explains the marks and the operator.
type function struct {
	name     string
	marks    string
	params   []param
	operator string
	work     string // the Go after the operator
	waitKind string // blocking, polling or local

	collective string // the blocking form's name, if it is one
	form       string // the method of a communicator that takes a collective's description
}

func (f function) is(mark string) bool { return strings.Contains(f.marks, mark) }

type param struct {
	kind
	name, mark string
	length     string // the parameter that says how many elements it has
	unused     bool
}

var (
	rowSyntax   = regexp.MustCompile(`^(\w+)([+*^%?~]*)(.*?)(?: (=|=>|:=|->) (.+))?$`)
	paramSyntax = regexp.MustCompile(`^(-?)([>&\[\]~!*]?)(\w+)(?::(\w+)|:\{(.+)\})?(?:@(\w+))?$`)
)

func parse(syntax *regexp.Regexp, text string) []string {
	parts := syntax.FindStringSubmatch(text)
	if parts == nil {
		log.Fatalf("%q is malformed", text)
	}
	return parts
}

func readFunctions() (all []function) {
	var waitKind string
	for _, row := range rows(functionsText) {
		if row[0] == '@' {
			waitKind = row[1:]
			continue
		}
		m := parse(rowSyntax, row)
		f := function{name: m[1], marks: m[2], params: readParams(m[3]), waitKind: waitKind}
		f.operator = cmp.Or(m[4], "=")
		f.work = cmp.Or(m[5], strings.ToLower(f.name[:1])+camel(f.name)[1:])
		if !f.is("*") {
			all = append(all, f)
			continue
		}
		f.collective = f.name
		all = append(all, f.inForm("run", f.name, ""))
		f.waitKind = "polling"
		all = append(all,
			f.inForm("begin", "I"+strings.ToLower(f.name), ">request"),
			f.inForm("persist", f.name+"_init", "-info >request"))
	}
	return all
}

func (f function) inForm(form, name, moreParams string) function {
	f.form, f.name = form, name
	f.params = slices.Concat(f.params, readParams(moreParams))
	return f
}

func readParams(text string) (params []param) {
	for field := range strings.FieldsSeq(text) {
		m := parse(paramSyntax, field)
		p := param{mark: m[2], name: m[3], length: m[6]}
		p.unused = m[1] != "" || strings.Contains(text+" ", "@"+p.name+" ")
		var known bool
		p.kind, known = kinds[cmp.Or(m[4], p.name)]
		switch {
		case m[5] != "":
			p.kind = opaque(strings.Replace(m[5], "const_", "const ", 1))
		case !known && m[4] != "":
			log.Fatalf("unknown kind in %q", field)
		case !known:
			p.kind = kinds["int"]
		}
		params = append(params, p)
	}
	return params
}

// camel turns ERR_NO_MEM into ErrNoMem.
func camel(name string) string {
	words := strings.Split(strings.ToLower(name), "_")
	for i, word := range words {
		words[i] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}
