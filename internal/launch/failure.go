package launch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/tune"
)

// One death makes other ranks fail, and the launcher may hear of those failures first. So at
// the first failure it halts every rank, notes which were dying already, and only then kills
// them. Of the failures that the launcher did not cause itself, the most abrupt is taken for
// the cause, and is printed after the job's output.

// A failureKind orders failures by how likely each is to have caused the others.
type failureKind int

const (
	abort       failureKind = iota + 1
	joinedExit              // an exit while joined
	crash                   // a signal, or a lost host
	unstartable             // a rank could not be started
	errorExit               // a nonzero exit while not joined; nothing later outranks it
)

type failure struct {
	kind      failureKind
	code      int
	text      string
	verbatim  bool // text is the rank's own message, and gets no prefix
	rank      int
	connected bool // an abort that is for the connected jobs too
}

// outranks reports whether f is a likelier cause than an earlier failure.
func (f failure) outranks(earlier failure) bool {
	if f.kind == errorExit { // it may follow from a peer's death, but not from a peer's abort
		return earlier.kind <= abort
	}
	return f.kind > earlier.kind
}

// A failureLog is what has gone wrong with a job.
type failureLog struct {
	cause    failure // the likeliest so far
	earliest string  // the text of the first to be reported
	printed  map[string]bool
	reported bool // a failure has been printed before the job's end, and so stays the cause
}

func (j *job) exited(rank int, exit Exit) {
	joined, aborted := j.server.Exiting(rank)
	f := classify(exit, joined)
	f.rank = rank
	j.launcher.options.Collector.Exited(j.id(rank), f.text)
	if exit.Lost == "" {
		f.text = j.describe(rank, exit.PID) + " " + f.text
	}
	if f.kind != 0 && !exit.Halted && !aborted {
		j.fail(f)
	}
	j.tellSpawner(f)
	j.server.Exited(rank, errors.New(f.text))
}

// classify describes an exit. The kind is 0 if it is no failure.
func classify(exit Exit, joined bool) failure {
	switch {
	case exit.Lost != "":
		return failure{kind: crash, code: 1, text: exit.Lost}
	case exit.Signal != 0:
		name := cmp.Or(unix.SignalName(exit.Signal), exit.Signal.String())
		return failure{kind: crash, code: 128 + int(exit.Signal), text: "was killed by " + name}
	case joined && exit.Code == 0:
		return failure{kind: joinedExit, code: 1, text: "exited without finalizing MPI"}
	}
	f := failure{code: exit.Code, text: fmt.Sprintf("exited with code %d", exit.Code)}
	if joined {
		f.kind = joinedExit
	} else if exit.Code != 0 {
		f.kind = errorExit
	}
	return f
}

func (j *job) Abort(rank, code int, message string, connected bool) (killed bool) {
	f := failure{kind: abort, code: code, text: message, rank: rank, connected: connected}
	if f.verbatim = message != ""; !f.verbatim {
		f.text = fmt.Sprintf("%s aborted the job with code %d", j.describe(rank, 0), code)
	}
	counted := j.fail(f)
	j.tellSpawner(f)
	return counted && !j.launcher.detached
}

// tellSpawner tells the spawner of the first rank that ends. If the job has failed already, it gives
// that failure as the reason, since this rank may have been killed for it, or aborted in answer.
func (j *job) tellSpawner(end failure) {
	j.launcher.mu.Lock()
	why := cmp.Or(j.earliest, end.text)
	j.launcher.mu.Unlock()
	if j.spawned() {
		j.firstEnd.Do(func() { j.ended(errors.New(why)) })
	}
}

// fail records a failure and ends the job as that requires. It reports false if
// the job was being ended from outside.
func (j *job) fail(f failure) bool {
	l := j.launcher
	l.mu.Lock()
	if j.cancelled {
		l.mu.Unlock()
		return false
	}
	first := j.cause.kind == 0
	j.earliest = cmp.Or(j.earliest, f.text)
	if f.outranks(j.cause) && !j.reported {
		j.cause = f
	}
	l.first = cmp.Or(l.first, j)
	goingOn := l.options.KeepGoing && !j.ending
	survivable := goingOn && f.kind != abort && f.kind != unstartable
	j.ending = j.ending || !survivable
	// The report waits for the job's end, unless the job goes on, or has gone on
	// past an earlier failure, or may outlive this process.
	now := survivable || goingOn && !first || l.detached && first
	j.reported = j.reported || now
	l.mu.Unlock()

	if now {
		j.printOnce(f)
	}
	switch {
	case survivable:
	case f.kind == errorExit:
		time.AfterFunc(tune.ErrorExitDelay, func() { j.endFor(f) })
	default:
		j.endFor(f)
	}
	return true
}

// printOnce prints a failure, unless the job has printed the same text.
func (j *job) printOnce(f failure) {
	l := j.launcher
	l.mu.Lock()
	again := j.printed[f.text]
	j.printed[f.text] = true
	l.mu.Unlock()
	switch {
	case again:
	case f.verbatim:
		l.say(f.text)
	default:
		l.say(l.message(f.text))
	}
}
