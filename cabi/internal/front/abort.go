package front

import (
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/pmi"
)

// aborting is set once this process is about to be ended together with its peers.
var aborting atomic.Bool

// handleOutsideAborts prepares a rank for an end that comes from outside: from its launcher, or from
// the abort of a job that it has started itself.
func handleOutsideAborts(s *session.Session) {
	pmi.OnWarning(s.Job, func(w pmi.Warning) {
		if w.Signal == unix.SIGKILL {
			aborting.Store(true)
		}
		abi.C.FlushBefore(int(w.Signal))
		if w.Abort != 0 {
			launch.AbortChildren(w.Abort)
		}
	})
	finalized := launch.OnChildAbort(func(code int) { Abort(code, "a job that it spawned has aborted") })
	_ = s.Own(&aborting, finalized) // the session has just been opened
}

// Abort ends the job and those that spawn connects it to, and has the message printed once.
// For MPI_Abort it runs on a goroutine of its own: see abort.c.
func Abort(code int, message string) {
	aborting.Store(true)
	abi.C.FlushBefore(int(unix.SIGKILL))
	launch.AbortChildren(code)
	if r := current.Load(); r != nil {
		pmi.WidenAbort(r.Job)
	}
	abortJob(code, message)
}

// blockIfAborting keeps the program from acting on an error that may be only the death of
// a peer that has been ended a moment sooner.
func blockIfAborting() {
	if aborting.Load() {
		select {}
	}
}

// abortJob ends the job, and has the message printed once.
func abortJob(code int, message string) {
	abi.C.Flush()
	if r := current.Load(); r != nil {
		r.Abort(code, fmt.Sprintf("mpi: rank %d: %s", r.Job.Rank(), message))
	}
	fmt.Fprintln(os.Stderr, "mpi:", message)
	os.Exit(pmi.FailureCode(code))
}
