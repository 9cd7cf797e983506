package shm

import (
	"errors"

	"github.com/methane/methane/ch4"
)

// An algorithm of one round can be tried instead of run. Where it would wait, it fails with
// errBlocked, which like any failure makes the rest of it do nothing. Try then takes that back, and
// the round with it. A later try fills and posts the round only if an earlier one has not.

var errBlocked = errors.New("the collective would have to wait")

// Try calls run, which runs an algorithm of one round. If that is blocked, it returns by what.
func (b *Buffer) Try(run func()) (_ ch4.CounterWait, blocked bool) {
	round := b.round
	b.trying = true
	run()
	b.trying = false
	if b.Err != errBlocked { //nolint:errorlint // it is never wrapped
		return ch4.CounterWait{}, false
	}
	b.Err, b.round = nil, round
	return b.blockedBy, true
}

// mayFill reports whether this rank is to write its memory for this round.
func (b *Buffer) mayFill() bool { return b.Err == nil && (!b.trying || !b.hasPosted(b.Me)) }
