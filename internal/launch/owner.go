package launch

import (
	"sync"

	"github.com/methane/methane/internal/pmi"
)

// Without mpiexec, a process is the launcher of the jobs that it spawns, so the launchers form a
// tree. In its own launcher's connections the process appears as a job of one rank, the owner.
// An abort that reaches the owner goes up the tree, because the process then aborts the job that
// it belongs to. It goes down the tree through the warnings (see [pmi.Warning]) to the ranks.

// ownLauncher runs the jobs that this process starts itself.
var ownLauncher = sync.OnceValue(func() *Launcher {
	l := New(Options{Name: "mpi"})
	l.detached, l.owner = true, &job{launcher: l}
	return l
})

// OnChildAbort lets this process connect its job to those that it spawns. abort is called when one
// of those aborts; it must call [AbortChildren], and must not return. The process calls finalized
// when it finalizes, which ends its connections.
func OnChildAbort(abort func(code int)) (finalized func()) {
	l := ownLauncher()
	l.onAbort.Store(&abort)
	return func() { l.owner.Finalized(0) }
}

// ReportConnection tells the launchers concerned that this rank has entered or left a connection.
// On the spawning side it must follow [OnChildAbort].
func ReportConnection(job pmi.Job, c pmi.Connection) {
	pmi.ReportConnection(job, c)
	if !c.Child {
		ownLauncher().owner.SetConnection(0, c)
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
	l.end(nil, pmi.FailureCode(code), victims...)
}

func spawnHere(cmds []Cmd, port string) (Child, error) {
	started, ended := make(chan error, 1), make(chan error, 1)
	l := ownLauncher()
	j := &job{
		cmds:    cmds,
		port:    port,
		parent:  l.owner,
		spawner: Local{},
		started: func(err error) { started <- err },
		ended:   func(why error) { ended <- why },
	}
	l.start(j)
	return Child{Ended: ended, Kill: j.cancel, Release: func() {}}, <-started
}
