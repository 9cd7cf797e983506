package abi

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var prototype = regexp.MustCompile(`(?m)^int (MPI_\w+)\((.+)\);$`)

// roles tells misuse.c what each parameter is, by the first pattern that fits its declaration.
var roles = []struct {
	name string
	fits *regexp.Regexp
}{
	{"STATUS", regexp.MustCompile(`^MPI_Status \*`)},
	{"REQUESTS", regexp.MustCompile(`MPI_Request (\*|\w+\[)`)},
	{"TYPES", regexp.MustCompile(`MPI_Datatype \w+\[`)},
	{"MESSAGE", regexp.MustCompile(`^MPI_Message \*`)},
	{"TEXT", regexp.MustCompile(`^const char \*\w+$`)},
	{"OPTIONAL", regexp.MustCompile(`\* ?(state|location|argc|argv|argvs|copy|remove|decode|encode|yes|no)$|void \*value$|errcodes|^MPI_Grequest`)},
	{"BUFFER", regexp.MustCompile(`void \*\w*(buf|origin|result|compare)$`)},
	{"COUNTS", regexp.MustCompile(`^const int \w*(counts|ends|degrees)\[|\*(buflen|length)$`)},
	{"LARGE_COUNTS", regexp.MustCompile(`^const MPI_Count \w*counts\[`)},
	{"POINTER", regexp.MustCompile(`[*\[]`)},
	{"COMM", regexp.MustCompile(`^MPI_Comm `)},
	{"TYPE", regexp.MustCompile(`^MPI_Datatype `)},
	{"GROUP", regexp.MustCompile(`^MPI_Group `)},
	{"INFO", regexp.MustCompile(`^MPI_Info `)},
	{"OP", regexp.MustCompile(`^MPI_Op `)},
	{"WIN", regexp.MustCompile(`^MPI_Win `)},
	{"OPEN_FILE", regexp.MustCompile(`^MPI_File `)},
	{"SESSION", regexp.MustCompile(`^MPI_Session `)},
	{"HANDLER", regexp.MustCompile(`^MPI_Errhandler `)},
	{"REQUEST", regexp.MustCompile(`^MPI_Request `)},
	{"PEER", regexp.MustCompile(` (dest|source)$`)},
	{"RANK", regexp.MustCompile(`(rank|leader)$`)},
	{"ROOT", regexp.MustCompile(` root$`)},
	{"TAG", regexp.MustCompile(`tag$`)},
	{"COUNT", regexp.MustCompile(`count$`)},
	{"ZERO", regexp.MustCompile(`(disp|offset|assertions)$`)},
	{"ROOM", regexp.MustCompile(` (in|out)size$`)},
	{"LOCK", regexp.MustCompile(` lock_type$`)},
	{"NUMBER", regexp.MustCompile(``)},
}

// Every function is called with each of its arguments in turn made bad.
func TestEveryBadArgumentIsAnError(t *testing.T) {
	header, err := os.ReadFile(installed("include/mpi.h"))
	if err != nil {
		t.Fatal(err)
	}
	// These end the process, use a descriptor or a name that is not the test's, or return no error code.
	unfit := regexp.MustCompile(`^MPI_(Abort|Comm_join|\w+_name|Pcontrol|\w+_toint)$`)
	wanted := regexp.MustCompile(`_[gs]et_\w*name$`)
	var table strings.Builder
	functions := 0
	for _, m := range prototype.FindAllStringSubmatch(string(header), -1) {
		if m[2] == "void" || unfit.MatchString(m[1]) && !wanted.MatchString(m[1]) {
			continue
		}
		functions++
		fmt.Fprintf(&table, "{%q, (function)%[1]s, {", m[1])
		for param := range strings.SplitSeq(m[2], ", ") {
			for _, role := range roles {
				if role.fits.MatchString(param) {
					fmt.Fprintf(&table, "{%s, %q}, ", role.name, param)
					break
				}
			}
		}
		table.WriteString("}},\n")
	}
	if functions < 600 {
		t.Fatalf("only %d functions were found in mpi.h", functions)
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "functions.h"), []byte(table.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	pass(t, nil, compile(t, nil, installed("bin/mpicc"), "testdata/misuse.c", "-I"+dir), dir)
}
