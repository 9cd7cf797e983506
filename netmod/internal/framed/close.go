package framed

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
)

// A link that breaks tells its sink after failAfter, and the device then closes it. A closed link
// lingers while the fabric holds operations of its. Those of a peer that left in good order end at
// once. The others are dealt with in the steps below, timed from the first Poll after Close. The
// times depend on each other and on what the libraries do, so they cannot be tuned.
const (
	// Until then, what a dead peer had already sent drains into the receives that
	// wait for it. Once they are cancelled, the fabric would keep it for ever.
	cancelAfter = 50 * time.Millisecond
	// A receive that has begun cannot be cancelled, so the connection is aborted.
	abortAfter = 150 * time.Millisecond
	// Some providers lose track of operations when a connection ends.
	abandonAfter = 400 * time.Millisecond
	// A receive may be written to until its connection is aborted, and so is never given back
	// before. The abort may take other links along. If the peer's host has vanished, they close
	// by themselves in this time. Otherwise they are broken for the receive's sake.
	breakOthersAfter = 2 * time.Minute

	// failAfter gives the device time to learn from the control socket why a
	// connection ended: a peer that left in good order has not failed.
	failAfter = 500 * time.Millisecond

	// closingInterval is the longest sleep while a link is in one of these steps.
	closingInterval = 25 * time.Millisecond
)

type teardown struct {
	cause              error // why the link is broken
	closing            bool  // in the transport's list
	since              time.Time
	cancelled, aborted bool
}

// Break reports that the link can carry no more. Frames that have arrived are
// still delivered.
func (l *Link) Break(cause error) {
	if l.state != closed && l.cause == nil {
		l.cause = cause
		l.startTimer()
	}
}

// Err returns why the link is broken, or nil.
func (l *Link) Err() error { return l.cause }

// Close implements [netmod.Link].
func (l *Link) Close() {
	if l.state == closed {
		return
	}
	t := l.t
	l.state, l.sink, l.outOfOrder = closed, nil, nil
	delete(t.links, l.cookie)
	for _, op := range append(l.full, l.filling) {
		if op != nil {
			t.ops.putFrame(op)
		}
	}
	l.full, l.filling = nil, nil
	for _, x := range l.unackedSends {
		x.err = netmod.ErrStopped
		t.xfers.endPart(x)
	}
	l.unackedSends = nil
	if l.posted > 0 || len(l.sends) > 0 || len(l.recvs) > 0 {
		for _, op := range t.ops.all {
			if op.link == l && op.role == part {
				op.xfer.err = netmod.ErrStopped
			}
		}
		postAll(&l.sends, l.postPart) // which ends them
		postAll(&l.recvs, l.postPart)
	}
	l.conn.Shutdown()
	l.startTimer()
}

func (l *Link) startTimer() {
	l.since = time.Time{}
	l.t.mustPoll = true
	if !l.closing {
		l.closing = true
		l.t.closing = append(l.t.closing, l)
	}
}

// advanceClosing takes the steps that are due. A sink's Fail may add links to the list.
func (t *Transport) advanceClosing() {
	now := time.Now()
	for _, l := range t.closing {
		if l.since.IsZero() {
			l.since = now
		}
		switch age := now.Sub(l.since); {
		case l.state == closed:
			l.closing = l.linger(age)
		case age >= failAfter:
			t.progress = true
			l.sink.Fail(l.failure())
			l.closing = l.state == closed
		}
	}
	t.closing = slices.DeleteFunc(t.closing, func(l *Link) bool { return !l.closing })
}

// failure does not blame the peer for a link that has never worked. A stream has no hello to show that.
func (l *Link) failure() error {
	carriedNothing := l.window.packets == 0 && l.expected == 0
	if !l.established || l.t.traits.Stream && carriedNothing {
		return fmt.Errorf("%w: %s: %w", netmod.ErrNoPath, l.t.traits.Name, l.cause)
	}
	return fault.ProcFailed.Errorf("%s: %w", l.t.traits.Name, l.cause)
}

// linger takes the step that is due, and reports whether there will be more.
func (l *Link) linger(age time.Duration) bool {
	switch {
	case l.posted == 0:
		l.conn.Release()
		return false
	case age < cancelAfter:
	case !l.cancelled:
		l.cancelled = true
		l.eachPosted(true, l.t.fabric.Cancel)
	case age < abortAfter:
	case !l.aborted:
		l.tryAbort(age)
	case age >= abandonAfter:
		l.eachPosted(true, l.abandon)
		l.eachPosted(false, l.abandon)
	}
	return true
}

var errSharedConnection = errors.New("its connection had to end with that of a peer that had gone")

func (l *Link) tryAbort(age time.Duration) {
	others := l.conn.Abort()
	switch {
	case len(others) == 0:
		l.aborted = true
		l.since = time.Now().Add(-abortAfter) // the errors that follow get their time
	case age >= breakOthersAfter:
		for _, other := range others {
			other.Break(errSharedConnection)
		}
	case age >= abandonAfter:
		l.eachPosted(false, l.abandon)
	}
}

// eachPosted visits the link's posted receives, or its posted sends.
func (l *Link) eachPosted(recv bool, do func(*Op)) {
	for _, op := range l.t.ops.all {
		if op.link == l && op.posted && op.Recv == recv {
			do(op)
		}
	}
}

// abandon stops waiting for op. Its ID stays taken, in case the fabric does complete it.
func (l *Link) abandon(op *Op) {
	if op.role == part {
		l.t.ops.releaseBuffer(op)
		l.t.xfers.endPart(op.xfer)
		op.role, op.xfer = abandoned, nil
		if !op.Recv {
			l.t.xfers.leakedSends++
		}
	}
	op.link = nil
	l.posted--
}
