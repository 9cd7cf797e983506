package ch4

import (
	"context"
	"fmt"
)

// Closing a fabric's endpoint discards what is queued, so a link is closed only when
// both sides know that everything has arrived. Each side, on the control socket:
//
//	goodbye (packets sent)  ->      once its backlog is empty; no packet follows
//	                        <-      goodbye
//	ack                     ->      once that many have come, and no transfer is under way
//	                        <-      ack; now the link can go
//
// One protocol serves both ends of a relationship. A process says goodbye to all the
// ranks of a job when its last communicator with that job is released, and may meet
// them again; when it finalizes, it says so to everybody, for good. Either way it will
// never match another message on the communicators that exist, and so at the ack the
// other side fails the operations that still depend on it.

type farewell struct {
	Sent  uint64
	Final bool
}

type goodbye struct {
	wanted       bool
	sent, heard  bool
	acknowledged bool // we have sent our ack
	confirmed    bool // and they theirs
	theirs       farewell
	broken       error // see peer.Fail
}

func (g *goodbye) reason() error {
	if g.theirs.Final {
		return errPeerFinalized
	}
	return errPeerClosed
}

// leave says goodbye to a job whose table has lost its last reference.
func (d *Device) leave(t *table) {
	for p := range d.active[t] {
		if p.phase == connected { // the others, when they come up
			p.wantGoodbye()
		}
	}
	if len(d.active[t]) == 0 {
		d.tables.Free(t)
	}
}

func (p *peer) wantGoodbye() {
	p.bye.wanted, p.ready = true, false
	p.attend()
	p.dev.summon()
}

func (p *peer) hearGoodbye(theirs farewell) {
	p.bye.heard, p.bye.theirs = true, theirs
	p.wantGoodbye()
}

func (p *peer) advanceGoodbye() (happened bool) {
	d, bye := p.dev, &p.bye
	if !bye.sent && p.backlog.len() == 0 {
		bye.sent, happened = true, true
		p.say(notice{Goodbye: &farewell{Sent: p.sent, Final: d.closing}})
	}
	if bye.sent && bye.heard && !bye.acknowledged && p.received >= bye.theirs.Sent && p.transfers == 0 {
		at := uint64(forever)
		if !bye.theirs.Final {
			d.clock++
			at = d.clock
		}
		p.part(at, bye.reason())
		bye.acknowledged, happened = true, true
		p.say(notice{Ack: true})
	}
	if bye.acknowledged && bye.confirmed {
		p.hangUp()
		return true
	}
	return happened
}

// settledWith reports whether no goodbye with these jobs is under way, or about to be.
func (d *Device) settledWith(jobs []*table) bool {
	for _, t := range jobs {
		for p := range d.active[t] {
			if p.bye.wanted || !t.Held() {
				return false
			}
		}
	}
	return true
}

// Close finalizes the device. It fails what is under way, and says goodbye to every
// peer that was talked to, which needs no help from the peer's program. If ctx ends
// first, the remaining peers see a death. A [*Leaks] reports what was left behind.
func (d *Device) Close(ctx context.Context) error {
	d.lock()
	if d.closing {
		d.unlock()
		return nil
	}
	d.poll() // what this rank has sent to itself still counts
	d.closing = true
	var leaks Leaks
	for _, o := range d.ops.all {
		if o.state != opFree && o.waiter == nil && o.tag.plane() == user && o.comm.revoked == nil {
			leaks.addOp(o)
		}
		o.abort(ErrSessionClosed)
	}
	for _, c := range d.comms {
		if c != nil {
			c.close(&leaks)
		}
	}
	for t := range d.active {
		d.leave(t)
	}
	err := d.until(ctx, func() bool { return len(d.active) == 0 && d.transfers == 0 })
	if err != nil {
		err = fmt.Errorf("%d jobs have ranks that did not answer the goodbye: %w", len(d.active), err)
	}
	d.unlock()

	d.shutDown()
	d.lock()
	defer d.unlock()
	for o := range d.unfinished() {
		if o.state == opMoving { // the transports have let go without a word
			o.complete(ErrSessionClosed)
		}
	}
	for _, peers := range d.active {
		for p := range peers {
			p.connection, p.partedAt, p.parted = connection{}, forever, ErrSessionClosed
			p.setPhase(idle)
		}
	}
	if err != nil {
		return err
	}
	return leaks.orNil()
}
