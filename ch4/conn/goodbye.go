package conn

import (
	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/fault"
)

// Closing a fabric's endpoint discards what is queued, so a link is closed only when
// both sides know that everything has arrived. Each side, on the control socket:
//
//	Flushing   goodbye (packets sent)  ->     once the device's backlog is empty; no packet follows
//	Draining                           <-     goodbye
//	           ack                     ->     once that many have come, and no transfer is under way
//	Drained                            <-     ack; now the link can go
//
// A process says goodbye to all the ranks of a job when its last communicator with that job is
// released, and may meet them again. When it finalizes, it says goodbye to everybody, for good.
// Either way it will never match another message on the communicators that exist, so when the
// other side acknowledges, it fails the operations that still depend on that process.

// The errors of operations with a peer that has left in good order.
var (
	ErrClosed    = fault.Closed.Errorf("the peer has closed the communicator")
	ErrFinalized = fault.ProcFailed.Errorf("the peer has finalized")
)

// A goodbyeNotice is what a goodbye says.
type goodbyeNotice struct {
	Sent  uint64 // packets
	Final bool   // the sender is finalizing
}

// A goodbye is what the peer has said so far. The state tells what this side has.
type goodbye struct {
	theirs       *goodbyeNotice
	acknowledged bool
}

// Traffic is the device's account of a link, by which a goodbye goes on.
type Traffic struct {
	Sent, Received uint64 // packets
	Backlog        int    // packets that have yet to be sent
	Transfers      int    // buffers that the link is still moving
}

// Finalize says goodbye to every peer, and refuses new callers.
func (m *Manager) Finalize() {
	m.finalizing = true
	for t := range m.active {
		m.leave(t)
	}
}

// Finalized reports whether every connection has ended.
func (m *Manager) Finalized() bool { return len(m.active) == 0 && m.queued == 0 }

// Settled reports whether no goodbye with a group's jobs is under way, or about to be.
func (m *Manager) Settled(g av.Group) bool {
	for t := range m.tables.Of(g) {
		for c := range m.active[t] {
			if c.state >= Flushing || !t.Held() {
				return false
			}
		}
	}
	return m.queued == 0
}

// leave says goodbye to a job. Connections that are still being made say it when they are up.
func (m *Manager) leave(t *table) {
	for c := range m.active[t] {
		c.startGoodbye()
	}
	m.freeIfIdle(t)
}

func (c *Conn) startGoodbye() {
	if c.state == Connected {
		c.setState(Flushing)
	}
}

// Leaving reports whether the peer has said goodbye, and will be gone when its last packets have come.
func (c *Conn) Leaving() bool { return c.goodbye.theirs != nil && c.state != Drained }

// AdvanceGoodbye takes the steps that have become possible, and reports whether there were any.
// From Flushing on, the device calls it in every poll.
func (c *Conn) AdvanceGoodbye(t Traffic) bool {
	m, before, theirs := c.manager, c.state, c.goodbye.theirs
	if c.state == Flushing && t.Backlog == 0 {
		c.state = Draining
		c.socket.send(notice{Goodbye: &goodbyeNotice{Sent: t.Sent, Final: m.finalizing}})
	}
	if c.state == Draining && theirs != nil && t.Received >= theirs.Sent && t.Transfers == 0 {
		at, why := m.Tick(), ErrClosed
		if theirs.Final {
			at, why = forever, ErrFinalized
		}
		c.setGone(at, why)
		c.state = Drained
		c.socket.send(notice{Ack: true})
	}
	if c.state == Drained && c.goodbye.acknowledged {
		c.hangUp()
	}
	return c.state != before
}
