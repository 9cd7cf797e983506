package launch

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/tune"
)

// Jobs are ended in three steps: halt the ranks, let those that have asked for a warning write
// out their output, and kill them. Each step is taken for all the jobs before the next, so that
// no rank outlives another for long enough to report that one's death as an error.

// cancel ends a job that its spawner no longer wants.
func (j *job) cancel() { j.launcher.end(nil, 0, j) }

// kill ends this job alone.
func (j *job) kill() { j.launcher.end(j, 0) }

// endFor ends the job for a failure, and the others that this spreads to.
func (j *job) endFor(f failure) {
	l := j.launcher
	victims := l.victims(j, f)
	if slices.Contains(victims, l.owner) {
		abortOwner := *l.onAbort.Load()
		abortOwner(f.code) // it does not return, and ends these jobs through AbortChildren
	}
	abort := 0
	if f.connected {
		abort = f.code
	}
	l.end(j, abort, victims...)
}

// end kills the ranks of the job that has failed, if there is one, and those of the cancelled jobs,
// whose exits are then no failures. Under mpiexec it does so in the background, since another host
// may be slow to answer. abort is passed on in the [pmi.Warning].
func (l *Launcher) end(failed *job, abort int, cancelled ...*job) {
	var jobs []*job
	l.mu.Lock()
	for _, j := range append(cancelled, failed) {
		if j == nil {
			continue
		}
		j.ending = true
		j.cancelled = j.cancelled || j != failed
		if !j.killed {
			j.killed = true
			l.disconnect(j)
			jobs = append(jobs, j)
		}
	}
	l.mu.Unlock()
	steps := func() {
		var halting sync.WaitGroup
		for _, j := range jobs {
			for _, agent := range j.startedAgents() {
				halting.Go(agent.Halt)
			}
		}
		halting.Wait()
		warn(jobs, pmi.Warning{Signal: unix.SIGKILL, Abort: abort})
		for _, j := range jobs {
			j.signal(unix.SIGKILL)
		}
	}
	if l.detached { // this process may exit as soon as we return
		steps()
	} else {
		go steps()
	}
}

// warn returns when the ranks that want a warning have answered it, or after [tune.WarningTimeout].
func warn(jobs []*job, w pmi.Warning) {
	var answers []chan string
	for _, j := range jobs {
		if j.startedAgents() == nil {
			continue
		}
		warned := j.server.Warn(w)
		answers = append(answers, warned...)
		if len(warned) > 0 && w.Signal == unix.SIGKILL { // they have been halted
			j.signal(unix.SIGCONT)
		}
	}
	late := time.After(tune.WarningTimeout)
	for _, ready := range answers {
		select {
		case <-ready:
		case <-late:
			return
		}
	}
}
