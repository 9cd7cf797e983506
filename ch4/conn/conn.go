// Package conn makes and ends the connections between processes. It knows nothing of tags,
// matching or requests.
//
// A connection is a control socket ([control.Conn]) and a link ([netmod.Link]). The link carries
// the device's packets. The socket carries what a fabric cannot be trusted with: the handshake,
// the goodbye, and, by ending, the news of a death. Each peer has one [Conn], which goes through
// these states as often as the two processes connect:
//
//	State       Left when                                        For          File
//	Idle        the device needs the peer                        Dialing      dial.go
//	            the peer's call is accepted                      Confirming   handshake.go
//	Dialing     our call, or the peer's, is accepted             Confirming   handshake.go
//	Confirming  the caller's confirmation is sent, or read       Connected    handshake.go
//	Connected   either side has no more use for the other's job  Flushing     goodbye.go
//	Flushing    the device's last packet and our goodbye are out Draining     goodbye.go
//	Draining    all that the peer's goodbye counted has come     Drained      goodbye.go
//	Drained     the peer acknowledges our goodbye                Idle         goodbye.go
//	any         the peer dies, finalizes or is unreachable       Idle         failure.go
//
// After the last of these the Conn stays idle for good. After any other return to Idle, it dials
// again at once if the device still needs the peer.
//
// The progress engine's lock guards everything here. Every function expects it held unless its comment
// says otherwise, and so does every method of [Peer]. No control socket is read, written or closed under it:
// each has a goroutine that reads, and a queue for the rest (socket.go).
package conn

import (
	"math"
	"net/netip"
	"os"

	"github.com/methane/methane/av"
	"github.com/methane/methane/netmod"
)

// A State is a stage in the life of a connection. States compare in the order in which they occur.
type State uint8

// The package's comment has the transitions.
const (
	Idle       State = iota
	Dialing          // we are calling the peer
	Confirming       // the link exists, and the handshake's last message is under way
	Connected        // packets may be sent
	Flushing         // the device sends what it has queued, before our goodbye
	Draining         // we send no more packets, and wait for the peer's last
	Drained          // all packets have come, and we have acknowledged the peer's goodbye
)

// A Peer is the device's record of another process. It embeds a [Conn], and hears of that
// connection's events through these methods.
type Peer interface {
	netmod.Sink // its Fail is the embedded [Conn.Fail]
	conn() *Conn

	// InitialCredit returns the flow-control credit that our handshake grants the peer.
	InitialCredit() int
	// LinkUp hands over the link, and the credit that the peer has granted. Packets may arrive
	// from here on, but none may be sent before the state is Connected.
	LinkUp(link netmod.Link, credit int, sharedMemory bool)
	// Wake says that the state is now Connected or Flushing, so the next poll has work to do.
	Wake()
	// FileArrived brings a file from the peer's [Conn.SendFile], and reports whether the device
	// has kept it. The file is nil if this process had no descriptor for it.
	FileArrived(id FileID, file *os.File) (kept bool)
	// Drain delivers the packets that a dead peer left on the link. It may release the lock.
	Drain()
	// Gone says that [Conn.GoneFor] has become true for more communicators, so the operations
	// that depend on the peer in those must fail.
	Gone()
	// LinkDown ends the use of the link, if there was one, and reports whether to dial again because
	// something still waits for the peer. It must not if the peer is gone for good.
	LinkDown() (needed bool)
}

// A Conn is an entry of an address table: a process, and this one's connection to it.
type Conn struct {
	goneAt uint64 // see GoneFor
	state  State
	epoch  uint32
	fate   fate
	err    error

	// attempt counts handshakes. A handshake releases the lock while it waits, and finds by
	// this number whether another has overtaken it.
	attempt uint32
	link    netmod.Link
	socket  *socket
	goodbye goodbye

	manager     *Manager
	peer        Peer
	table       *table
	addrs       []netip.AddrPort // where a process of another job listens for other hosts
	expectsCall bool             // see ExpectCall
	process     Process
}

// A Process describes a peer. All but its name are known only once it has been connected to.
type Process struct {
	Name av.Name
	PID  int
	Host string
	// Neighbour is set for a process of another job on this host that competes for this one's cores.
	Neighbour bool `json:"-"`
}

// forever is the goneAt of a process that will not come back.
const forever = math.MaxUint64

func (c *Conn) conn() *Conn { return c }

// State returns the state of the connection.
func (c *Conn) State() State { return c.state }

// Epoch changes whenever a connection ends, so that what belongs to an earlier one can be told apart.
func (c *Conn) Epoch() uint32 { return c.epoch }

// Process describes the peer.
func (c *Conn) Process() Process { return c.process }

// GoneFor reports whether the peer is gone for a communicator that was made at the given
// [Manager.Tick]. After a goodbye it is gone for those that existed then, and the two processes
// may meet again in later ones. After a failure or a finalize it is gone for all.
func (c *Conn) GoneFor(made uint64) bool { return made < c.goneAt }

// GoneForGood reports whether the peer has died, finalized or become unreachable.
func (c *Conn) GoneForGood() bool { return c.goneAt == forever }

// Err returns why the peer is gone.
func (c *Conn) Err() error { return c.err }

// OtherJob implements [shmmod.JobSink]. It reports whether the peer belongs to another job.
func (c *Conn) OtherJob() bool { return c.table != c.manager.self.table }

// Connect starts to connect, unless that has been done or the peer is gone for good.
func (c *Conn) Connect() {
	if c.state == Idle && !c.GoneForGood() {
		c.dial()
	}
}

// ExpectCall notes that the peer connects to this process as soon as they have met, and so
// cannot finalize without a goodbye. If its address then refuses a call, it has died.
func (c *Conn) ExpectCall() { c.expectsCall = true }

// setState also keeps the manager's set of active connections. A table that has lost its
// last reference is freed when the last of its connections falls idle.
func (c *Conn) setState(state State) {
	m := c.manager
	c.state = state
	if m.active[c.table] == nil {
		m.active[c.table] = map[*Conn]struct{}{}
	}
	m.active[c.table][c] = struct{}{}
	switch state {
	case Connected, Flushing:
		c.peer.Wake()
	case Idle:
		delete(m.active[c.table], c)
		m.freeIfIdle(c.table)
	}
	m.engine.Broadcast()
}

// setGone records that the peer is gone for the communicators that were made before the given time.
func (c *Conn) setGone(at uint64, why error) {
	c.goneAt, c.err, c.expectsCall = max(c.goneAt, at), why, false
	c.peer.Gone()
}

// hangUp ends the connection or the handshake, and dials again if the device still needs the peer.
func (c *Conn) hangUp() {
	if c.link != nil {
		c.link.Close()
		c.socket.close()
	}
	c.link, c.socket, c.goodbye = nil, nil, goodbye{}
	c.state = min(c.state, Dialing) // the device must not take it for connected meanwhile
	c.epoch++
	c.attempt++
	if c.peer.LinkDown() {
		c.dial()
	} else {
		c.setState(Idle)
	}
}
