package front

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/pmi"
)

// ending is set once this process is about to be ended together with its peers.
var ending atomic.Bool

// attend prepares a rank for an end that comes from outside: from its launcher, or from
// the abort of a job that it has started itself.
func attend(s *session.Session) {
	pmi.OnWarning(s.Job, func(w pmi.Warning) {
		if w.Signal == unix.SIGKILL {
			ending.Store(true)
		}
		abi.C.FlushBefore(int(w.Signal))
		if w.Abort != 0 {
			launch.AbortChildren(w.Abort)
		}
	})
	finalized := launch.OnChildAbort(func(code int) { die(code, "a job that it spawned has aborted") })
	_, _ = s.Own(finalized) // the session has just been opened
}

// die ends the job and those that spawn connects it to, and has the message printed once.
func die(code int, message string) {
	ending.Store(true)
	abi.C.FlushBefore(int(unix.SIGKILL))
	launch.AbortChildren(code)
	if r := open.Load(); r != nil {
		pmi.WidenAbort(r.Job)
	}
	dieAlone(code, message)
}

// awaitEndIfNear keeps the program from acting on an error that may be only the death of
// a peer that has been ended a moment sooner.
func awaitEndIfNear() {
	if ending.Load() {
		select {}
	}
}
