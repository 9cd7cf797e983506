package launch

import (
	"sync"

	"github.com/methane/methane/internal/pmi"
)

// Without mpiexec, a process is the launcher of the jobs that it spawns. Among their ties
// it stands as a job of one rank, the owner. An abort goes up that tree when it reaches an
// owner, who aborts its own job, and down it through the warnings to the ranks.

// ownLauncher runs the jobs that this process starts itself.
var ownLauncher = sync.OnceValue(func() *Launcher {
	l := New(Options{Name: "mpi"})
	l.detached, l.owner = true, &job{launcher: l}
	return l
})

// OnChildAbort lets this process tie its job to those that it spawns. abort is called for an
// abort of theirs that reaches it; it must call [AbortChildren], and must not return. The caller
// calls finalized when it finalizes, which drops its ties.
func OnChildAbort(abort func(code int)) (finalized func()) {
	l := ownLauncher()
	l.onAbort.Store(&abort)
	return func() { l.owner.Finalized(0) }
}

func (l *Launcher) abortOwner(code int) { (*l.onAbort.Load())(code) }

// Tie tells the launchers concerned of this rank's hold on a tie. On the spawning side
// it must follow [OnChildAbort].
func Tie(job pmi.Job, tie pmi.Tie) {
	pmi.ReportTie(job, tie)
	if !tie.Child {
		ownLauncher().owner.Tie(0, tie)
	}
}

// aborting keeps a second abort from ending this process before the first has ended its children.
var aborting sync.Mutex

// AbortChildren ends the jobs that this process has started itself, and is connected to.
func AbortChildren(code int) {
	aborting.Lock()
	defer aborting.Unlock()
	l := ownLauncher()
	victims := l.victims(l.owner, failure{connected: true})
	markCancelled(victims...)
	l.end(victims, pmi.FailureCode(code))
}

func spawnHere(cmds []Cmd, port string) (Child, error) {
	started, ended := make(chan error, 1), make(chan error, 1)
	l := ownLauncher()
	j := l.start(jobSpec{
		cmds:    cmds,
		port:    port,
		parent:  l.owner,
		spawner: Local{},
		started: func(err error) { started <- err },
		ended:   func(why error) { ended <- why },
	})
	return Child{Ended: ended, Kill: j.cancel, Release: func() {}}, <-started
}
