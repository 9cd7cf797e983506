// Mpiexec starts the ranks of an MPI job, on this host or on several.
//
//	mpiexec -n 4 ./solver input.dat
//	mpiexec -f hosts -n 1 ./master : -n 63 ./worker
//
// Run it with -help for its options; docs/launching.md is its manual.
package main

import (
	"os"

	"github.com/methane/methane/internal/mpiexec"
)

func main() { os.Exit(mpiexec.Main(os.Args[1:])) }
