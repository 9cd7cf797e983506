package mpitest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/mpi"
)

// orderVar tells a re-executed test binary which call of Exec it serves, and where to
// leave word that it ended as it meant to: "CALL:FOLDER".
const orderVar = "METHANE_MPITEST"

var (
	orderCall, orderFolder, isRank = takeOrder()
	calls                          sync.Map // from each *testing.T to its number of Execs
)

func takeOrder() (call int, folder string, ok bool) {
	number, folder, ok := strings.Cut(os.Getenv(orderVar), ":")
	call, _ = strconv.Atoi(number) // a garbled one matches no call
	os.Unsetenv(orderVar)
	return call, folder, ok
}

// Exec is like [Run], but each rank is a process, so it may [Crash]. The test binary
// is started again for each rank and runs the same test up to this call, skipping
// earlier calls of Run and Exec; what the test does before it must be repeatable.
func Exec(t *testing.T, n int, f func(t testing.TB, c *mpi.Comm)) {
	t.Helper()
	before, _ := calls.LoadOrStore(t, 0)
	call := before.(int) + 1
	calls.Store(t, call)
	t.Cleanup(func() { calls.Delete(t) })
	if isRank {
		if call == orderCall {
			serve(t, f)
		}
		return
	}
	program, err := os.Executable()
	if err != nil || n < 1 {
		t.Fatalf("mpitest: cannot start %d ranks: %v", n, err)
	}
	folder, levels := t.TempDir(), strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	output := &lockedText{}
	launcher := launch.New(launch.Options{Name: "mpitest", Stdout: output, Stderr: output, KeepGoing: true})
	defer time.AfterFunc(timeLeft(t), func() { launcher.Expire(1, timeoutText) }).Stop()
	order := fmt.Sprintf("%s=%d:%s", orderVar, call, folder)
	noLinger := "GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE") // or each rank would take a second to exit
	launcher.Run([]launch.Cmd{{
		Path: program,
		N:    n,
		Env:  append(os.Environ(), order, noLinger),
		Args: []string{"-test.run=" + strings.Join(levels, "/"), fmt.Sprint("-test.short=", testing.Short())},
	}})
	if text := output.text.String(); text != "" {
		t.Log("\n" + text)
	}
	for rank := range n {
		if _, err := os.Stat(filepath.Join(folder, strconv.Itoa(rank))); err != nil {
			t.Errorf("rank %d failed", rank)
		}
	}
	if t.Failed() {
		t.FailNow()
	}
}

// serve is a rank of Exec. It ends the process.
func serve(t *testing.T, f func(testing.TB, *mpi.Comm)) {
	r := &rankT{TB: t, ctx: t.Context(), ownProcess: true}
	r.stopOthers = func(cause error) {
		if r.world != nil {
			r.world.Abort(cause)
		}
		os.Exit(1)
	}
	var done sync.WaitGroup
	done.Go(func() { r.run(t.Context(), f) })
	done.Wait()
	if t.Failed() { // which includes a data race
		os.Exit(1)
	}
	r.leaveWord()
	os.Exit(0)
}

func (r *rankT) leaveWord() {
	if err := os.WriteFile(filepath.Join(orderFolder, strconv.Itoa(r.rank)), nil, 0o600); err != nil {
		r.Fatal(err)
	}
}

// Crash kills the calling rank of [Exec] without a goodbye. The other ranks carry on,
// and the crash does not fail the test.
func Crash(t testing.TB) {
	t.Helper()
	r, ok := t.(*rankT)
	if !ok || !r.ownProcess {
		t.Fatal("mpitest: only a rank of Exec can crash")
	}
	if !t.Failed() {
		r.leaveWord()
	}
	t.Fatal(errors.Join(syscall.Kill(os.Getpid(), syscall.SIGKILL), errors.New("mpitest: survived SIGKILL")))
}

// print stands in for the test's log, which a process that exits would lose.
func (r *rankT) print(text string) {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	frame, more := frames.Next()
	for more && strings.Contains(frame.Function, "/mpitest.") {
		frame, more = frames.Next()
	}
	fmt.Printf("%s:%d: %s\n", filepath.Base(frame.File), frame.Line, text)
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}
