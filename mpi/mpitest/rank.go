package mpitest

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/methane/methane/mpi"
)

// A rankT is the testing.TB of one rank.
type rankT struct {
	testing.TB
	rank       int
	ctx        context.Context
	stopOthers context.CancelCauseFunc
	ownProcess bool
	world      *mpi.Comm

	mu       sync.Mutex
	cleanups []func()
}

func (r *rankT) Context() context.Context { return r.ctx }

func (r *rankT) label(text string) string {
	return fmt.Sprintf("rank %d: %s", r.rank, strings.TrimSuffix(text, "\n"))
}

func (r *rankT) Log(args ...any) {
	r.Helper()
	text := r.label(fmt.Sprintln(args...))
	if r.ownProcess {
		r.print(text)
	} else {
		r.TB.Log(text)
	}
}

func (r *rankT) Logf(format string, args ...any) {
	r.Helper()
	r.Log(fmt.Sprintf(format, args...))
}

func (r *rankT) Error(args ...any) {
	r.Helper()
	r.Log(args...)
	r.Fail()
}

func (r *rankT) Errorf(format string, args ...any) {
	r.Helper()
	r.Error(fmt.Sprintf(format, args...))
}

func (r *rankT) Fatal(args ...any) {
	r.Helper()
	r.Log(args...)
	r.FailNow()
}

func (r *rankT) Fatalf(format string, args ...any) {
	r.Helper()
	r.Fatal(fmt.Sprintf(format, args...))
}

func (r *rankT) FailNow() {
	r.Fail()
	r.stopOthers(fmt.Errorf("rank %d failed", r.rank))
	runtime.Goexit()
}

func (r *rankT) Skip(args ...any) {
	r.Helper()
	r.Log(args...)
	r.SkipNow()
}

func (r *rankT) Skipf(format string, args ...any) {
	r.Helper()
	r.Skip(fmt.Sprintf(format, args...))
}

// SkipNow ends this rank only; the test is not marked as skipped.
func (r *rankT) SkipNow() { runtime.Goexit() }

// Cleanup runs f when the rank's function ends, while its session is still open.
func (r *rankT) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

// cleanUp runs the cleanups in reverse, past one that calls Fatal, and then any that they have added.
func (r *rankT) cleanUp() {
	r.mu.Lock()
	cleanups := r.cleanups
	r.cleanups = nil
	r.mu.Unlock()
	if len(cleanups) > 0 {
		defer r.cleanUp()
	}
	for _, f := range cleanups {
		defer f()
	}
}
