// Mpibench times the workloads on which Methane is compared with other MPI libraries.
//
//	mpiexec -n N mpibench [-brief MS] ROW...
//
// A row is NAME or NAME:BYTES, with BYTES at least 8. Rank 0 prints one line for each:
// the row, a tab, and microseconds per operation. That is the median of 5 batches of at
// least 20 ms each (5 ms for a wide row), on the slowest rank. Every row checks what it received.
// With -brief the batches last MS milliseconds, and a slow operation gets as few as two.
// The wide rows are built in with -tags wide.
package main

import "github.com/methane/methane/internal/mpibench"

func main() { mpibench.Main() }
