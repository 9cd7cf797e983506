package launch

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/internal/tune"
)

// Options configure a Launcher. The zero value runs jobs on this host, with
// this process's output and no input.
type Options struct {
	Name           string   // starts the launcher's own messages; "mpiexec" by default
	Stdin          *os.File // for rank 0 of the first job
	Stdout, Stderr io.Writer
	Placer         Placer
	Label          bool             // start each line with its rank
	Terminal       [2]bool          // by Stream: it is one, and so shows an unfinished line when its rank pauses
	Bind           bool             // give each rank of the first job its own share of the cores
	KeepGoing      bool             // let a job outlive a failed rank
	Collector      *trace.Collector // takes the records of the ranks' calls
}

// A Launcher runs a job, and the jobs that are spawned from it. Each fails alone,
// unless it is connected to others.
type Launcher struct {
	options  Options
	detached bool // it runs inside a spawning program, which may exit before the ranks
	console  *console
	running  sync.WaitGroup

	// Only a detached launcher has these. See owner.go.
	owner   *job
	onAbort atomic.Pointer[func(code int)]

	querying sync.Mutex // see explain.go

	mu          sync.Mutex
	jobs        map[*job]bool
	connections map[string]connection // by name
	started     int
	first       *job // the first to fail
	stopCode    int  // set once all jobs are being ended from outside
}

// New returns a launcher that is ready to Run.
func New(options Options) *Launcher {
	options.Placer = cmp.Or[Placer](options.Placer, onlyLocal{})
	options.Name = cmp.Or(options.Name, "mpiexec")
	stdout := cmp.Or[io.Writer](options.Stdout, os.Stdout)
	stderr := cmp.Or[io.Writer](options.Stderr, os.Stderr)
	return &Launcher{
		options:     options,
		console:     newConsole(stdout, stderr),
		jobs:        map[*job]bool{},
		connections: map[string]connection{},
	}
}

// Run runs cmds, whose Env must be complete, as one job. When that and all
// that it spawned have ended, it returns the exit code of the first failure, or 0.
func (l *Launcher) Run(cmds []Cmd) int {
	l.start(&job{cmds: cmds})
	l.running.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	switch lost := l.console.lost(); {
	case l.first != nil:
		return l.first.cause.code
	case l.stopCode == 0 && lost != nil:
		l.say(l.message("output was lost: " + lost.Error()))
		return 1
	}
	return l.stopCode
}

// start runs a job in the background.
func (l *Launcher) start(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	j.launcher, j.number = l, l.started
	j.cancelled = l.stopCode != 0
	j.ending = j.cancelled
	j.printed = map[string]bool{}
	l.started++
	l.jobs[j] = true
	l.running.Go(func() {
		j.run()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.jobs, j)
		l.disconnect(j)
	})
}

// Signal passes a signal to every rank.
func (l *Launcher) Signal(sig syscall.Signal) {
	for _, j := range l.liveJobs() {
		j.signal(sig)
	}
}

// Interrupt passes on a signal that asks the ranks to end, and kills those
// that outlast the grace period. How they end is then no failure.
func (l *Launcher) Interrupt(sig syscall.Signal) {
	l.stop(128 + int(sig))
	warn(l.liveJobs(), pmi.Warning{Signal: sig})
	l.Signal(sig)
	time.AfterFunc(tune.InterruptGrace, func() {
		why := fmt.Sprintf("killing the ranks that still run %v after %s",
			tune.InterruptGrace, unix.SignalName(sig))
		l.Kill(128+int(sig), why)
	})
}

// Kill ends every job at once and prints why. Run returns code, unless
// something failed earlier.
func (l *Launcher) Kill(code int, why string) {
	l.stop(code)
	// The message may have to wait for the output, but the ranks must not.
	l.mu.Lock()
	if len(l.jobs) > 0 {
		l.running.Go(func() { l.say(l.message(why)) })
	}
	l.mu.Unlock()
	l.end(nil, 0, l.liveJobs()...)
}

// stop marks every job, and any that starts later, as ended from outside.
func (l *Launcher) stop(code int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopCode = cmp.Or(l.stopCode, code)
	for j := range l.jobs {
		j.cancelled, j.ending = true, true
	}
}

func (l *Launcher) liveJobs() []*job {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.jobs))
}

// message marks a text as the launcher's own.
func (l *Launcher) message(text string) string { return l.options.Name + ": " + text }

// say prints a text on standard error, on lines of its own.
func (l *Launcher) say(text string) {
	l.console.write(Stderr, author{}, "", []byte(strings.TrimRight(text, "\n")+"\n"))
}
