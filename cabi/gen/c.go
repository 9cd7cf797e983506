package main

import (
	"cmp"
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
	Name    string
	Params  []string
	Removed bool // from the standard, and so from mpi.h
	entry   int
	large   bool
}

var choice = regexp.MustCompile(`\{(\w+)\|(\w+)\}`)

func symbols() (all []symbol) {
	for entry, f := range readFunctions() {
		all = append(all, symbol{f.name, f.declare("$1"), f.is("~"), entry, strings.HasSuffix(f.name, "_c")})
		if f.is("+") {
			all = append(all, symbol{f.name + "_c", f.declare("$2"), false, entry, true})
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
			case p.mark == "]", p.mark == ">" && p.length != "":
				c += "[]"
			case p.mark != "" && p.mark != "~" && !strings.Contains(c, "*"):
				c = strings.Replace(c, "%", "*%", 1)
			}
			params = append(params, strings.Replace(choice.ReplaceAllString(c, side), "%", p.name, 1))
		}
	}
	return params
}

func list(params []string) string { return cmp.Or(strings.Join(params, ", "), "void") }

func writeHeader(w io.Writer) error {
	header := template.New("mpi.h").Funcs(template.FuncMap{
		"families":   readConstants,
		"symbols":    symbols,
		"list":       list,
		"hasPrefix":  strings.HasPrefix,
		"trimPrefix": strings.TrimPrefix,
		"words":      strings.Fields,
	})
	return must(header.Parse(headerTemplate)).Execute(w, nil)
}

var narrowParam = regexp.MustCompile(`^(int|MPI_T_cb_safety) \w+$`)

// queries are the symbols that the headers of entry_gen.c try to answer.
var queries = strings.Fields(`
	Get_version Abi_get_version Get_library_version Get_processor_name Get_address
	Initialized Finalized Query_thread Is_thread_main Error_class Error_string
	Comm_rank Comm_size Comm_test_inter Comm_remote_size Comm_get_name Group_rank Group_size
	Type_size Type_size_c Type_size_x Type_get_extent Type_get_extent_c Type_get_extent_x
	Type_get_true_extent Type_get_true_extent_c Type_get_true_extent_x
	Comm_get_attr Attr_get Type_get_attr Type_get_name
	Topo_test Cartdim_get Cart_get Cart_coords Cart_rank Cart_shift
	Pack Pack_c Unpack Unpack_c Pack_size Pack_size_c
	Get_count Get_count_c Get_elements Get_elements_c Get_elements_x Test_cancelled
	Status_get_source Status_get_tag Status_get_error Status_set_source Status_set_tag Status_set_error
	Status_set_cancelled Status_set_elements Status_set_elements_c Status_set_elements_x
	Wait Waitall Test Testall Testany Testsome Request_get_status Iprobe Improbe
	Put Put_c Get Get_c Fetch_and_op Compare_and_swap
	Win_flush Win_flush_all Win_flush_local Win_flush_local_all`)

// entries defines the symbols. A parameter is either an int or fills a word, and
// the calling conventions ask no more than that.
func entries() string {
	var b source
	b.line("%s//go:build cgo\n", generated)
	for header := range strings.FieldsSeq("entry grids packing polls queries statuses windows") {
		b.line(`#include "%s.h"`, header)
	}
	b.line("")
	for _, s := range symbols() {
		var params []string
		words := []string{fmt.Sprint(s.entry), fmt.Sprint(s.large)}
		for i, p := range s.Params {
			name, ctype := string(rune('a'+i)), "word "
			if narrowParam.MatchString(p) {
				ctype = "int "
			}
			params = append(params, ctype+name)
			words = append(words, name)
		}
		macro := "ENTRY"
		if slices.Contains(queries, s.Name) {
			macro = "QUERY"
		}
		b.line("%s(%s, (%s), %s)", macro, s.Name, list(params), strings.Join(words, ", "))
	}
	b.line("\nconst char *const methane_names[] = {")
	for _, f := range readFunctions() {
		b.line("    %q,", f.name)
	}
	b.line("};")
	return b.String()
}
