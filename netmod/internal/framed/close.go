package framed

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
)

// A closed link lingers while the fabric holds operations of its. Those of a peer
// that left in good order end at once. The others are dealt with in steps, timed
// from the first Poll after Close.
const (
	// Until then, what a dead peer had already sent drains into the receives that
	// wait for it. Once they are cancelled, the fabric would keep it for ever.
	cancelAfter = 50 * time.Millisecond
	// A receive that has begun cannot be cancelled, so the connection is cut.
	cutAfter = 150 * time.Millisecond
	// Some providers lose track of operations when a connection ends.
	abandonAfter = 400 * time.Millisecond
	// A receive may be written to until its connection is cut, and so is never given back
	// before. That cut may take other links along. If the peer's host has vanished, they close
	// by themselves in this time. Otherwise they are broken for the receive's sake.
	breakOthersAfter = 2 * time.Minute

	// failAfter gives the device time to learn from the control socket why a
	// connection ended: a peer that left in good order has not failed.
	failAfter = 500 * time.Millisecond

	watchInterval = 25 * time.Millisecond
)

// maxLost bounds the large sends that a fabric never finishes. rxm keeps one of its 2,048 send
// slots for each whose receiver died, and would stop for good. After these, messages go in frames.
const maxLost = 512

type ending struct {
	cause          error // why the link is broken
	watched        bool
	since          time.Time
	cancelled, cut bool
}

// Break reports that the link can carry no more. Frames that have arrived are
// still delivered.
func (l *Link) Break(cause error) {
	if l.state != closed && l.cause == nil {
		l.cause = cause
		l.watch()
	}
}

// Close implements [netmod.Link].
func (l *Link) Close() {
	if l.state == closed {
		return
	}
	t := l.t
	l.state, l.sink, l.early = closed, nil, nil
	delete(t.links, l.cookie)
	if l.filling != nil {
		l.full.push(l.filling)
		l.filling = nil
	}
	for op := l.full.pop(); op != nil; op = l.full.pop() {
		t.freeFrame(op)
	}
	for _, m := range l.unreceipted {
		m.err = netmod.ErrStopped
		t.partEnded(m)
	}
	l.unreceipted = nil
	if l.posted > 0 || !l.sends.empty() || !l.recvs.empty() {
		for _, op := range t.ops {
			if op.link == l && op.role == part {
				op.move.err = netmod.ErrStopped
			}
		}
		t.postAll(&l.sends) // which ends them
		t.postAll(&l.recvs)
	}
	l.conn.Shut()
	l.watch()
}

func (l *Link) watch() {
	l.since = time.Time{}
	l.t.untried = true
	if !l.watched {
		l.watched = true
		l.t.watched = append(l.t.watched, l)
	}
}

// tick advances the links that are broken or closed. A sink's Fail may add to them.
func (t *Transport) tick() {
	now := time.Now()
	for _, l := range t.watched {
		if l.since.IsZero() {
			l.since = now
		}
		switch age := now.Sub(l.since); {
		case l.state == closed:
			l.watched = l.linger(age)
		case age >= failAfter:
			t.progress = true
			l.sink.Fail(l.failure())
			l.watched = l.state == closed
		}
	}
	t.watched = slices.DeleteFunc(t.watched, func(l *Link) bool { return !l.watched })
}

func (l *Link) failure() error {
	if !l.proven {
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
		l.eachPosted(func(op *Op) {
			if op.Recv {
				l.t.fabric.Cancel(op)
			}
		})
	case age < cutAfter:
	case !l.cut:
		l.tryCut(age)
	case age >= abandonAfter:
		l.eachPosted(l.abandon)
	}
	return true
}

var errCutWithAnother = errors.New("its connection had to end with that of a peer that had gone")

func (l *Link) tryCut(age time.Duration) {
	others := l.conn.Cut()
	switch {
	case len(others) == 0:
		l.cut = true
		l.since = time.Now().Add(-cutAfter) // the errors that follow get their time
	case age >= breakOthersAfter:
		for _, other := range others {
			other.Break(errCutWithAnother)
		}
	case age >= abandonAfter:
		l.eachPosted(func(op *Op) {
			if !op.Recv {
				l.abandon(op)
			}
		})
	}
}

func (l *Link) eachPosted(do func(*Op)) {
	for _, op := range l.t.ops {
		if op.link == l && op.posted {
			do(op)
		}
	}
}

// abandon stops waiting for op. Its ID stays taken, in case the fabric does finish it.
func (l *Link) abandon(op *Op) {
	if op.role == part {
		l.t.detach(op)
		op.role, op.move = abandoned, nil
		if !op.Recv {
			l.t.lost++
		}
	}
	op.link = nil
	l.posted--
}
