package conn

import (
	"cmp"
	"fmt"
	"os"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/netmod"
)

// The handshake makes a link over a control socket whose ends have proved the job's secret:
//
//	caller (sayHello)                  callee (answer)
//	hello (name, link address)   ->
//	                             <-    hello (link address), or a refusal
//	confirmation                 ->
//
// If both call at once, the call from the lower name goes through. Until the confirmation a
// broken socket means only "call again"; after it, a death. A side that runs out of descriptors
// lets go of all that the handshake has taken, and the caller calls again.
//
// Each side runs on the goroutine of its socket. It is called without the lock, and releases it
// for each read and write, so it must check afterwards that no other handshake has overtaken it.
// The same holds for making and connecting a link, during which shared memory releases the lock.

type hello struct {
	Process
	Transport string
	Address   []byte // the data of a netmod.Address, whose files travel with the hello
	Credit    int
	CPUs      topology.CPUSet `json:",omitempty"`
	Refusal   refusal         `json:",omitempty"` // from a caller, it says that the caller has given up
	Reason    RemoteError     `json:",omitempty"`
}

type refusal uint8

const (
	accepted         refusal = iota
	refuseBusy               // call again
	refuseUnknown            // the callee has no communicator with the caller's job
	refuseFinalizing         // the callee is finalizing
	refuseBroken             // see Reason
)

// peerWins reports whether the peer's call goes through if both sides call at once.
func (c *Conn) peerWins() bool { return c.process.Name.Compare(c.manager.self.process.Name) < 0 }

// sayHello is the caller's side. It returns the Conn if that has become connected.
func (c call) sayHello(s *socket) (*Conn, error) {
	m := c.manager
	transport, err := m.transportFor(s, c.process.Name)
	if err != nil {
		return nil, err
	}
	var reply hello
	var files []*os.File
	defer func() { control.CloseFiles(files) }()
	m.engine.Lock()
	defer m.engine.Unlock()
	if c.overtaken() {
		return nil, nil
	}
	ours := c.newHello(transport)
	link, address, err := transport.NewLink(c.peer)
	if err != nil {
		return nil, err
	}
	files, err = s.exchange(ours, address, &reply)
	if err == nil && reply.Refusal == accepted && !c.overtaken() {
		err = link.Connect(netmod.Address{Data: reply.Address, Files: files})
	}
	switch {
	case c.overtaken():
	case control.HungUp(err), err == nil && reply.Refusal == refuseBusy:
		err = errCallAgain
	case err != nil:
	case reply.Refusal == refuseUnknown:
		c.setGone(c.began, ErrClosed)
		c.hangUp()
	case reply.Refusal == refuseFinalizing:
		c.lose(left, ErrFinalized)
	case reply.Refusal != accepted:
		err = reply.Reason
	default:
		c.adopt(s, transport, link, &reply)
		// This is not queued, since it must be out before the device can send a file.
		m.engine.Unlock()
		_ = s.Send(notice{}) // if it fails, so does the next read
		control.CloseFiles(files)
		m.engine.Lock()
		return c.establish(s), nil
	}
	link.Close()
	return nil, err
}

// newHello reserves the peer's credit, which only a later hangUp gives back. So it must not be
// called for a handshake that has been overtaken.
func (c *Conn) newHello(transport netmod.Transport) hello {
	m := c.manager
	return hello{Process: m.self.process, Transport: transport.Name(), Credit: c.peer.InitialCredit(), CPUs: m.cfg.CPUs}
}

// exchange sends our hello with a link's address, and reads the peer's next message. It releases the
// lock meanwhile. It closes the address's files and the spent ones before it waits, since
// descriptors may be short.
func (s *socket) exchange(
	ours hello, address netmod.Address, next any, spent ...*os.File,
) ([]*os.File, error) {
	m := s.manager
	ours.Address = address.Data
	m.engine.Unlock()
	defer m.engine.Lock()
	control.CloseFiles(spent)
	err := s.SendWhenRoom(m.life, ours, address.Files...)
	control.CloseFiles(address.Files)
	if err != nil {
		return nil, err
	}
	return s.Receive(next)
}

// answer is the callee's side. It returns the Conn if that has become connected.
func (m *Manager) answer(s *socket) (*Conn, error) {
	var theirs hello
	files, err := s.Receive(&theirs)
	if err != nil && !shortage.Is(err) {
		return nil, err
	}
	var address netmod.Address
	defer func() { control.CloseFiles(append(files, address.Files...)) }()
	err = cmp.Or(err, s.Shortage())
	var transport netmod.Transport
	if err == nil && theirs.Refusal == accepted {
		transport, err = m.transportFor(s, theirs.Name)
	}

	m.engine.Lock()
	defer m.engine.Unlock()
	c, verdict := m.screen(theirs.Name)
	if theirs.Refusal != accepted {
		// If we are connected, our own call has overtaken the one that the peer is giving up.
		if c != nil && verdict != refuseBroken && c.state < Connected {
			c.giveUp(theirs.Reason)
		}
		s.send(hello{})
		return nil, nil
	}
	var link netmod.Link
	if verdict == accepted && err == nil {
		link, address, err = c.linkTo(transport, &theirs, files)
		// The lock may have been released, and our own call may have gone through.
		if again, still := m.screen(theirs.Name); again != c || still != accepted {
			verdict = refuseBusy
		}
	}
	if verdict != accepted || err != nil {
		if link != nil {
			link.Close()
		}
		m.refuse(s, c, verdict, err)
		return nil, nil
	}

	c.adopt(s, transport, link, &theirs)
	files, err = s.exchange(c.newHello(transport), address, new(notice), files...)
	switch {
	case c.socket != s: // the peer has been given up meanwhile
	case shortage.Is(err):
		s.send(hello{Refusal: refuseBroken, Reason: m.ErrorForPeer(err)})
		c.giveUp(err)
	case err != nil:
		c.hangUp()
	}
	return c.establish(s), err
}

// screen decides whether to take a call. It also returns the caller's entry, if there is one.
func (m *Manager) screen(name av.Name) (*Conn, refusal) {
	t := m.tables.Find(name.Job)
	switch {
	case t == nil && m.finalizing:
		return nil, refuseFinalizing
	case t == nil:
		return nil, refuseUnknown
	case name.Rank < 0 || int(name.Rank) >= len(t.Entries) || name == m.self.process.Name:
		return nil, refuseBroken
	}
	c := m.entry(t, name.Rank)
	switch {
	case c.GoneForGood():
		return c, refuseBroken
	case c.state == Dialing && c.peerWins():
		return c, accepted
	case c.state != Idle:
		return c, refuseBusy
	case m.finalizing:
		return c, refuseFinalizing
	case !t.Held():
		return c, refuseUnknown
	}
	return c, accepted
}

// refuse answers a caller that screen has not accepted, or for which no link could be made.
func (m *Manager) refuse(s *socket, c *Conn, verdict refusal, linkErr error) {
	reply := hello{Refusal: verdict}
	if verdict == accepted && shortage.Open.Again(linkErr) {
		reply.Refusal = refuseBusy
	} else if verdict == accepted {
		reply.Refusal = refuseBroken
		c.giveUp(linkErr)
	}
	switch {
	case reply.Refusal != refuseBroken || c == nil:
	case c.Unreachable():
		reply.Reason = m.ErrorForPeer(c.err)
	default:
		reply.Reason = "refused by " + m.ErrorForPeer(c.err)
	}
	s.send(reply)
}

// linkTo makes the callee's end of a link. The link may come with an error, and must then be closed.
func (c *Conn) linkTo(
	transport netmod.Transport, theirs *hello, files []*os.File,
) (netmod.Link, netmod.Address, error) {
	if transport.Name() != theirs.Transport {
		self := c.manager.self.process
		return nil, netmod.Address{}, fmt.Errorf("rank %d on %s chose %s, but rank %d on %s chose %s",
			self.Name.Rank, self.Host, transport.Name(), theirs.Name.Rank, theirs.Host, theirs.Transport)
	}
	link, address, err := transport.NewLink(c.peer)
	if err == nil {
		err = link.Connect(netmod.Address{Data: theirs.Address, Files: files})
	}
	return link, address, err
}

// adopt makes a socket and a link the connection's own, which overtakes any other handshake.
func (c *Conn) adopt(s *socket, transport netmod.Transport, link netmod.Link, theirs *hello) {
	m := c.manager
	c.attempt++
	c.link, c.socket = link, s
	c.process.PID, c.process.Host = theirs.PID, theirs.Host
	c.process.Neighbour = s.local && c.OtherJob() && m.cfg.CPUs.Overlaps(theirs.CPUs)
	c.setState(Confirming)
	c.peer.LinkUp(link, theirs.Credit, transport == m.shm)
	shortage.InFlight.Moved() // the peer's files have come through
	trace.Linked(m.self.process.Name, c.process.Name, transport.Name())
}

// establish ends the handshake on a socket. It returns nil if that is no longer the connection's.
func (c *Conn) establish(s *socket) *Conn {
	if c.socket != s {
		return nil
	}
	c.setState(Connected)
	shortage.Open.Moved()
	if c.manager.finalizing || !c.table.Held() {
		c.startGoodbye()
	}
	c.manager.engine.PollOnce()
	return c
}

// transportFor chooses the transport to the other end of a control socket. A netmod is opened on
// the local address of that socket, because the peer is known to reach that one. The lock is not
// held, since loading a fabric takes long.
func (m *Manager) transportFor(s *socket, peer av.Name) (netmod.Transport, error) {
	hosts := m.cfg.Hosts
	placed := peer.Job == m.cfg.Job && uint(peer.Rank) < uint(len(hosts))
	apart := placed && hosts[peer.Rank] != hosts[m.cfg.Rank]
	if m.shm != nil && s.local && !apart {
		return m.shm, nil
	}
	m.networksMu.Lock()
	defer m.networksMu.Unlock()
	if transport := m.networks[s.Addr()]; transport != nil {
		return transport, nil
	}
	driver, err := m.cfg.Netmod()
	if err != nil {
		return nil, err
	}
	transport, err := driver.Open(netmod.Config{Addr: s.Addr(), Peers: m.cfg.Size, Logger: m.cfg.Logger})
	if err != nil {
		return nil, err
	}
	m.networks[s.Addr()] = transport
	m.engine.Lock()
	defer m.engine.Unlock()
	return transport, m.addTransport(transport, true)
}
