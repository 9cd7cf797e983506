package ch4

import (
	"time"

	"github.com/methane/methane/ch4/conn"
	"github.com/methane/methane/internal/fault"
)

// A receive must not wait for a peer that will never send. A connection tells of the
// peer's death or goodbye, but not that it has closed one communicator, and a wildcard
// has no connection at all. So a receive that grows old watches its possible senders:
//
//	watch   ->      connects, if need be
//	        <-      closed, now or when that happens
//
// Receives that are matched soon, which is most of them, never pay for this.

const (
	patrolEvery = 100 * time.Millisecond
	watchAfter  = 2 // patrols
	// A wildcard that only this process could still satisfy fails after so many more.
	lonelyPatrols = 10
)

type watching struct {
	notes      map[int]memberNote
	anyClosed  bool
	lossesSeen int
	tries      uint // probes that found nothing
	watchers   []watcher
}

type memberNote uint8

const (
	noteWatched memberNote = 1 << iota
	noteClosed
	noteMourned // a wildcard has reported its loss
)

// A watcher is a peer that wants to know when a communicator is closed here.
type watcher struct {
	peer            *peer
	epoch           uint32
	context, member uint64
}

func (c *Comm) note(member int, note memberNote) (isNew bool) {
	if c.notes == nil {
		c.notes = map[int]memberNote{}
	}
	isNew = c.notes[member]&note == 0
	c.notes[member] |= note
	return isNew
}

// hopeless returns why nothing can arrive for an op that is about to wait, or nil
// after making sure that the peer's fate will be known.
func (c *Comm) hopeless(o *op) error {
	p := o.peer
	switch {
	case p == nil:
		if c.lossesSeen != c.dev.losses && o.mourns() {
			return c.nextLoss(o)
		}
	case c.skipped(o.rank, o.tag) != nil:
		return c.skipped(o.rank, o.tag)
	case p.GoneFor(c.born):
		return p.Err()
	case c.anyClosed && c.notes[o.member()]&noteClosed != 0 && !o.patient():
		return conn.ErrClosed
	case p.State() == conn.Idle:
		p.Connect()
	}
	return nil
}

// BePatient keeps a program's receives posted on an open communicator that its senders
// have closed. MPI lets a C program test such a receive for as long as it likes, and
// then cancel it.
func (d *Device) BePatient() {
	d.lock()
	defer d.unlock()
	d.patient = true
}

func (o *op) patient() bool { return o.dev.patient && o.tag.plane() == user && !o.comm.closed }

// mourns reports whether a wildcard depends on every possible sender.
func (o *op) mourns() bool { return o.tag.plane() != Service }

// senders returns the members that a wildcard can match.
func (o *op) senders() Span {
	if o.tag.plane() == user {
		return o.comm.remote
	}
	return Span{0, o.comm.members.Size()}
}

// nextLoss blames a wildcard's failure on a dead or unreachable sender that none has reported
// yet, if there is one.
func (c *Comm) nextLoss(o *op) error {
	senders := o.senders()
	for rank := range senders.Size {
		member := senders.Start + rank
		if p := c.knownPeer(member); p != nil && p.failsWildcards() && c.note(member, noteMourned) {
			o.status.Source = rank
			o.dependOn(p)
			return p.Err()
		}
	}
	c.lossesSeen = c.dev.losses
	return nil
}

func (d *Device) startPatrol() {
	if d.patrolling {
		return
	}
	if d.patrolling = true; d.patrol == nil {
		d.patrol = time.AfterFunc(patrolEvery, d.goOnPatrol)
	} else {
		d.patrol.Reset(patrolEvery)
	}
}

// goOnPatrol takes the lock. It comes back only while some receive is not yet watching.
func (d *Device) goOnPatrol() {
	d.lock()
	defer d.unlock()
	d.patrolling = false
	lonely := map[*Comm]error{}
	for o := range d.unfinished() {
		if o.suspect(); !o.listens() || o.peer == nil && !o.mourns() {
			continue
		}
		if o.patrolled < watchAfter {
			if o.patrolled++; o.patrolled == watchAfter {
				o.watch()
			}
			d.startPatrol()
			continue
		}
		if o.peer != nil {
			continue
		}
		c := o.comm
		if _, known := lonely[c]; !known {
			lonely[c] = c.whyLonely(o.senders())
		}
		switch alone := c.closed || !o.senders().Has(c.me); {
		case lonely[c] == nil || o.patient() && HasLeft(lonely[c]):
		case alone || o.patrolled >= watchAfter+lonelyPatrols:
			o.abort(lonely[c])
		case o.waiter != nil || o.tested || o.extra != nil && o.extra.done != nil:
			o.patrolled++ // another goroutine may be about to send to this rank
			o.tested = false
			fallthrough
		default:
			d.startPatrol()
		}
	}
}

// listens reports whether the op waits for a peer that does not know of it.
func (o *op) listens() bool { return o.state == opPosted || o.kind == opAwait }

// whyLonely returns the error of a wildcard if a span has other members and none of them can
// send any more, or else nil.
func (c *Comm) whyLonely(span Span) error {
	if span.Size == 1 && span.Has(c.me) && !c.closed {
		return nil
	}
	why := errNobodyLeft
	for member := span.Start; member < span.Start+span.Size; member++ {
		if c.reachable(member) != nil && c.notes[member]&noteClosed == 0 {
			return nil
		}
		if p := c.knownPeer(member); p != nil && p.Unreachable() {
			why = p.Err()
		}
	}
	return why
}

func (o *op) watch() {
	c := o.comm
	switch {
	case !o.listens():
	case o.peer != nil:
		c.watch(o.member())
	case o.mourns():
		for senders, i := o.senders(), 0; i < senders.Size; i++ {
			c.watch(senders.Start + i)
		}
		c.dev.startPatrol()
	}
}

func (c *Comm) watch(member int) {
	if p := c.reachable(member); p != nil && c.note(member, noteWatched) {
		p.tell(packetWatch, c.contextOf(member, Collective.Tag(0)), uint64(member), c.id, "")
	}
}

// watched takes a peer's question about c, which is nil if it has been released.
func (p *peer) watched(c *Comm, context, member uint64) {
	if c != nil {
		if c.anySkipped && c.bound {
			c.hook.Resend(func(m HookMessage) { c.sendToHook(p, context, m) })
		}
		p.tellRevoked(context, c.revoked)
	}
	if c == nil || c.closed && c.holds == 0 {
		watcher{p, p.Epoch(), context, member}.tell()
	} else {
		c.watchers = append(c.watchers, watcher{p, p.Epoch(), context, member})
	}
}

func (w watcher) tell() {
	if w.epoch == w.peer.Epoch() && !w.peer.dev.closing { // or a goodbye says it all
		w.peer.tell(packetClosed, w.context, w.member, 0, "")
	}
}

func (c *Comm) tellWatchers() {
	for _, w := range c.watchers {
		w.tell()
	}
	c.watchers = nil
}

// closedBy takes the answer to a watch. All that the peer sent on c came before it.
func (c *Comm) closedBy(p *peer, member int) {
	c.note(member, noteClosed)
	c.anyClosed = true
	if len(c.pending) == 0 {
		return
	}
	for o := range c.unfinished() {
		if o.peer == p && o.listens() && !o.patient() {
			o.abort(conn.ErrClosed)
		}
	}
	c.dev.startPatrol()
}

var errNobodyLeft = fault.ProcFailed.Errorf("every rank that could send has failed, finalized or closed the communicator")
