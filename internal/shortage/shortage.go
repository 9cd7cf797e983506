// Package shortage is the one policy for running out of file descriptors.
//
// Connecting takes more descriptors for a moment than it keeps, so a job that connects all at
// once can run out of them and still fit. A shortage is therefore a queue to wait in for as
// long as it moves, and an error only when it has stood still for [tune.ShortageTimeout].
package shortage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/methane/methane/internal/tune"
)

// A Queue follows this process's attempts to get one kind of descriptor.
type Queue struct {
	errnos []error
	pause  time.Duration // between two attempts of Repeat

	mu      sync.Mutex
	failed  time.Time     // when the last attempt failed
	stalled time.Duration // how long attempts have failed since the last success
}

// The two things to run out of.
var (
	// Open is for new descriptors, which count against this process's limit and the host's.
	Open = &Queue{errnos: []error{syscall.EMFILE, syscall.ENFILE}, pause: 25 * time.Millisecond}
	// InFlight is for descriptors that have been sent on a Unix socket and not yet received.
	// Linux counts those of all a user's processes against the limit of the one that sends.
	InFlight = &Queue{errnos: []error{syscall.ETOOMANYREFS}, pause: 5 * time.Millisecond}
)

// Is reports whether an error is a shortage of either kind.
func Is(err error) bool { return Open.covers(err) || InFlight.covers(err) }

func (q *Queue) covers(err error) bool {
	return slices.ContainsFunc(q.errnos, func(errno error) bool { return errors.Is(err, errno) })
}

// Moved notes that an operation which needed descriptors has succeeded. It must not be called for
// a step that a later failure may undo, or attempts that never succeed would retry for ever.
func (q *Queue) Moved() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stalled = 0
}

// Again takes the result of an attempt, and reports whether to make another after a pause.
func (q *Queue) Again(err error) bool {
	if !q.covers(err) {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	gap := time.Since(q.failed)
	q.failed = time.Now()
	if gap > tune.ShortageTimeout/2 { // this is a new shortage
		q.stalled = 0
	} else {
		// Time in which a crowded host did not run this process says nothing about the queue.
		q.stalled += min(gap, 5*q.pause)
	}
	return q.stalled < tune.ShortageTimeout
}

// Repeat repeats an attempt for as long as [Queue.Again] says so, and explains its last error.
func (q *Queue) Repeat(ctx context.Context, attempt func() error) error {
	for {
		if err := attempt(); !q.Again(err) {
			return Explain(err)
		}
		select {
		case <-time.After(q.pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Retry is [Queue.Repeat] for an attempt whose success after a failure shows that the queue has moved.
func (q *Queue) Retry(ctx context.Context, attempt func() error) error {
	attempts := 0
	err := q.Repeat(ctx, func() error {
		attempts++
		return attempt()
	})
	if err == nil && attempts > 1 {
		q.Moved()
	}
	return err
}

// errLimit is part of every explanation, by which one is recognised.
var errLimit = errors.New("limit on open files")

// Explain adds to a shortage the limit that was reached. It returns any other error as it is.
func Explain(err error) error {
	if !Is(err) || errors.Is(err, errLimit) {
		return err
	}
	if errors.Is(err, syscall.ENFILE) {
		return fmt.Errorf("%w (the host has reached its %w, fs.file-max)", err, errLimit)
	}
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // fails only for an unknown resource
	what := "the process is out of descriptors"
	if InFlight.covers(err) {
		what = "this user's processes have too many descriptors in flight"
	}
	return fmt.Errorf("%w (%s: the %w, RLIMIT_NOFILE, is %d; raise it with ulimit -n)",
		err, what, errLimit, limit.Cur)
}
