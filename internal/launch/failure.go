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
	aborted  map[int]bool // by rank
}

func (j *job) Exited(rank int, exit Exit) {
	j.server.CancelWarnings(rank)
	f := classify(exit, j.server.Presence(rank).Joined)
	f.rank = rank
	j.launcher.options.Collector.Exited(j.id(rank), f.text)
	if exit.Lost == "" {
		f.text = j.describe(rank, exit.PID) + " " + f.text
	}
	j.mu.Lock()
	announced := j.aborted[rank]
	j.mu.Unlock()
	if f.kind != 0 && !exit.Halted && !announced {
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
	f := failure{kind: abort, code: code, text: message, verbatim: true, rank: rank, connected: connected}
	if message == "" {
		f.text, f.verbatim = fmt.Sprintf("%s aborted the job with code %d", j.describe(rank, 0), code), false
	}
	j.mu.Lock()
	j.aborted[rank] = true
	j.mu.Unlock()
	counted := j.fail(f)
	j.tellSpawner(f)
	return counted && !j.launcher.detached
}

// tellSpawner tells the spawner of the first rank that ends. If the job has failed already, it gives
// that failure as the reason, since this rank may have been killed for it, or aborted in answer.
func (j *job) tellSpawner(end failure) {
	j.mu.Lock()
	why := cmp.Or(j.earliest, end.text)
	j.mu.Unlock()
	if j.spawned() {
		j.firstEnd.Do(func() { j.ended(errors.New(why)) })
	}
}

// fail records a failure and ends the job as that requires. It reports false if
// the job was being ended from outside.
func (j *job) fail(f failure) bool {
	l := j.launcher
	j.mu.Lock()
	if j.cancelled {
		j.mu.Unlock()
		return false
	}
	first := j.cause.kind == 0
	j.earliest = cmp.Or(j.earliest, f.text)
	if f.outranks(j.cause) && len(j.printed) == 0 {
		j.cause = f
	}
	l.noteFailure(j)
	goingOn := l.options.KeepGoing && !j.ending
	survivable := goingOn && f.kind != abort && f.kind != unstartable
	j.ending = j.ending || !survivable
	// The report waits for the job's end, unless the job goes on, or has gone on
	// past an earlier failure, or may outlive this process.
	now := (survivable || goingOn && !first || l.detached && first) && j.markPrinted(f)
	j.mu.Unlock()

	if now {
		j.print(f)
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

// markPrinted reports whether f is a failure that has not been printed, and notes that it will be.
// The caller holds j.mu.
func (j *job) markPrinted(f failure) bool {
	if f.kind == 0 || j.printed[f.text] {
		return false
	}
	j.printed[f.text] = true
	return true
}

// report prints the cause of a finished job's failure.
func (j *job) report() {
	j.mu.Lock()
	cause := j.cause
	due := j.markPrinted(cause)
	j.mu.Unlock()
	if due {
		j.print(cause)
	}
}

func (j *job) print(f failure) {
	if !f.verbatim {
		f.text = j.launcher.message(f.text)
	}
	j.launcher.say(f.text)
}
