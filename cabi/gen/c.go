package main

import (
	_ "embed"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"text/template"
)

//go:embed mpi.h.tmpl
var headerTemplate string

// A symbol is one C function.
type symbol struct {
	Name   string
	Params []string
	entry  int
	large  bool
}

var choice = regexp.MustCompile(`\{(\w+)\|(\w+)\}`)

func symbols(functions []function) (all []symbol) {
	for entry, f := range functions {
		all = append(all, symbol{f.name, f.declare("$1"), entry, strings.HasSuffix(f.name, "_c")})
		if f.twin {
			all = append(all, symbol{f.name + "_c", f.declare("$2"), entry, true})
		}
	}
	return all
}

// declare returns the C parameters, with one side of each choice.
func (f function) declare(side string) (params []string) {
	for _, p := range f.params {
		for _, c := range p.c {
			switch {
			case p.mark == "[":
				c = "const " + c + "[]"
			case p.mark == "]":
				c += "[]"
			case p.mark != "" && p.mark != "~" && !strings.Contains(c, "*"):
				c = strings.Replace(c, "%", "*%", 1)
			}
			params = append(params, strings.Replace(choice.ReplaceAllString(c, side), "%", p.name, 1))
		}
	}
	return params
}

func list(params []string) string {
	if len(params) == 0 {
		return "void"
	}
	return strings.Join(params, ", ")
}

func writeHeader(w io.Writer, t tables) error {
	header := template.New("mpi.h").Funcs(template.FuncMap{
		"list": list, "hasPrefix": strings.HasPrefix, "trimPrefix": strings.TrimPrefix, "words": strings.Fields,
	})
	return template.Must(header.Parse(headerTemplate)).Execute(w, struct {
		Families []family
		Symbols  []symbol
	}{t.families, symbols(t.functions)})
}

var narrowParam = regexp.MustCompile(`^(int|MPI_T_cb_safety) \w+$`)

// queries are the symbols that queries.h answers.
var queries = strings.Fields(`
	Get_version Abi_get_version Get_library_version Get_processor_name Get_address
	Initialized Finalized Query_thread Is_thread_main Error_class Error_string
	Comm_rank Comm_size Comm_test_inter Comm_remote_size Comm_get_name Group_rank Group_size
	Type_size Type_size_c Type_size_x Type_get_extent Type_get_extent_c Type_get_extent_x`)

// writeEntries defines the symbols. A parameter is either an int or fills a word, and
// the calling conventions ask no more than that.
func writeEntries(w io.Writer, t tables) error {
	var b strings.Builder
	b.WriteString(generated + "\n//go:build cgo\n\n#include \"entry.h\"\n#include \"queries.h\"\n\n")
	for _, s := range symbols(t.functions) {
		var params []string
		words := []string{fmt.Sprint(s.entry), fmt.Sprint(s.large)}
		for i, p := range s.Params {
			name, ctype := string(rune('a'+i)), "word "
			if narrowParam.MatchString(p) {
				ctype = "int "
			}
			params, words = append(params, ctype+name), append(words, name)
		}
		macro := "ENTRY"
		if slices.Contains(queries, s.Name) {
			macro = "QUERY"
		}
		fmt.Fprintf(&b, "%s(%s, (%s), %s)\n", macro, s.Name, list(params), strings.Join(words, ", "))
	}
	b.WriteString("\nconst char *const methane_names[] = {")
	for entry, f := range t.functions {
		if entry%6 == 0 {
			b.WriteString("\n   ")
		}
		fmt.Fprintf(&b, " %q,", f.name)
	}
	b.WriteString("\n};\n")
	_, err := io.WriteString(w, b.String())
	return err
}
