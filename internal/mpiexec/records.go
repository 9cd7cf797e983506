package mpiexec

import (
	"fmt"
	"io"
	"os"

	"github.com/methane/methane/internal/trace"
)

// newCollector returns the collector of what -trace and -stats ask for, or nil if neither does.
func newCollector(cfg *config) (*trace.Collector, error) {
	switch {
	case cfg.traceFile == "" && cfg.stats:
		return trace.NewCollector(nil), nil
	case cfg.traceFile == "":
		return nil, nil
	case isProgram(cfg.traceFile):
		return nil, fmt.Errorf("-trace takes the file to write, and %s is a program", cfg.traceFile)
	}
	file, err := os.Create(cfg.traceFile)
	if err != nil {
		return nil, fmt.Errorf("-trace: %w", err)
	}
	return trace.NewCollector(file), nil
}

// isProgram keeps "mpiexec -trace ./solver input" from overwriting the solver.
func isProgram(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return false
	}
	f, err := os.Open(name)
	if err != nil {
		return true
	}
	defer f.Close()
	first, _ := io.ReadAll(io.LimitReader(f, 1)) // on some file systems even an old trace is executable
	return len(first) > 0 && first[0] != '['
}
