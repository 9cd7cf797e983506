package mpiexec

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/methane/methane/internal/trace"
)

// The records are what -trace and -stats ask for.
type records struct {
	collector *trace.Collector // nil if neither does
	file      *os.File
	stats     bool
}

func openRecords(cfg *config) (r records, err error) {
	r.stats = cfg.stats
	switch {
	case cfg.traceFile != "":
		if isProgram(cfg.traceFile) {
			return r, fmt.Errorf("-trace takes the file to write, and %s is a program", cfg.traceFile)
		}
		if r.file, err = os.Create(cfg.traceFile); err != nil {
			return r, fmt.Errorf("-trace: %w", err)
		}
		r.collector = trace.NewCollector(r.file)
	case cfg.stats:
		r.collector = trace.NewCollector(nil)
	}
	return r, nil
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

// close prints the statistics, and ends the trace.
func (r records) close() error {
	if r.stats {
		fmt.Fprint(os.Stderr, r.collector.Stats())
	}
	if r.file == nil {
		return nil
	}
	remark, err := r.collector.Close()
	if remark != "" {
		fmt.Fprintln(os.Stderr, "mpiexec:", remark)
	}
	if err = errors.Join(err, r.file.Close()); err != nil {
		return fmt.Errorf("the trace is incomplete: %w", err)
	}
	return nil
}
