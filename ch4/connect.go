package ch4

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/trace"
	"github.com/methane/methane/netmod"
)

// The first use of a peer opens a control socket to it, and a link over that:
//
//	caller                          callee
//	hello (name, offer)     ->
//	                        <-      hello (offer), or a refusal
//	confirmation            ->
//
// If both call at once, the call of the lower name goes through. Until the
// confirmation a broken socket means only "call again"; after it, a death.
// A side that runs out of descriptors lets go of all that the call has taken, and the caller
// calls again, for as long as the shortage moves. After that, see unreachable.go.
//
// The functions here run on goroutines of their own, and take the lock themselves.

type hello struct {
	Name      av.Name
	Host      string
	PID       int
	Transport string
	Offer     []byte
	Credit    int
	Refusal   refusal   `json:",omitempty"` // from a caller, it says that it has given up
	Reason    peerError `json:",omitempty"`
}

type refusal uint8

const (
	accepted      refusal = iota
	refuseBusy            // call again
	refuseParted          // we have no communicator in common
	refuseClosing         // I am finalizing
	refuseBroken          // see Reason
)

// callersGrace is how long to wait for a call that is known to be coming, instead of making
// a link only to throw it away.
const callersGrace = 5 * time.Millisecond

var errCallAgain = errors.New("call again")

// dial expects the lock held, and starts the goroutine.
func (p *peer) dial() {
	d := p.dev
	if d.life.Err() != nil {
		return
	}
	p.attempt++
	d.clock++
	call := call{peer: p, attempt: p.attempt, began: d.clock, secret: control.Secret(p.table.Secret).For(p.name.Rank)}
	call.expectsCall = p.greeted && p.name.Compare(d.self.name) < 0
	p.setPhase(dialing)
	d.workers.Go(call.run)
}

// A call is one attempt to connect, which the peer's own call may overtake.
type call struct {
	*peer
	attempt     uint32
	began       uint64
	expectsCall bool // the peer is about to call too, and its call would win
	secret      control.Secret
}

func (c call) current() bool { return c.peer.attempt == c.attempt }

func (c call) run() {
	d := c.dev
	var backoff control.Backoff
	if c.expectsCall {
		select {
		case <-time.After(callersGrace):
		case <-d.life.Done():
		}
	}
	for short := false; ; {
		err := c.try(short)
		if err == nil {
			return
		}
		if !errors.Is(err, errCallAgain) && !shortage.Open.Again(err) {
			c.fail(err)
			return
		}
		short = short || shortage.Is(err)
		backoff.Wait(d.life)
	}
}

// try makes the call once, unless it is no longer wanted, and serves the socket if it goes through.
func (c call) try(short bool) error {
	endTurn := func() {}
	if short {
		endTurn = c.dev.takeCallTurn()
	}
	defer endTurn()
	if !c.wanted() {
		return nil
	}
	conn, err := c.open()
	if err != nil {
		return err
	}
	return c.dev.serve(conn, func(conn *control.Conn) (*peer, error) {
		defer endTurn()
		return c.greet(conn)
	})
}

// takeCallTurn has the calls that have run short of descriptors go one at a time. Together, each would
// take some of those that are left, and none get enough. A turn ends by itself, since a peer
// may be stopped.
func (d *Device) takeCallTurn() (end func()) {
	const longestTurn = 100 * time.Millisecond
	d.callTurn.Lock()
	end = sync.OnceFunc(d.callTurn.Unlock)
	time.AfterFunc(longestTurn, end)
	return end
}

// wanted reports whether the call is still to be made.
func (c call) wanted() bool {
	c.dev.lock()
	defer c.dev.unlock()
	return c.current() && c.dev.life.Err() == nil
}

// fail draws the conclusion from a call that cannot go through.
func (c call) fail(err error) {
	d := c.dev
	gone := errors.Is(err, control.ErrUnreachable)
	finalized := gone && c.table == d.self.table && d.cfg.Finalized(int(c.name.Rank))
	if _, peerKnows := errors.AsType[peerError](err); !gone && !peerKnows && c.wanted() {
		c.announceFailure(err)
	}
	d.lock()
	defer d.unlock()
	switch {
	case !c.current() || d.life.Err() != nil:
	case finalized:
		c.lose(errPeerFinalized, false)
	case !gone:
		c.giveUp(err)
	case c.table == d.self.table || c.greeted:
		c.lose(fault.ProcFailed.Errorf("%w", err), true)
	default:
		c.lose(fault.ProcFailed.Errorf("it has finalized or died: %w", err), false)
	}
}

func (c call) locate() ([]netip.AddrPort, error) {
	d := c.dev
	if c.table == d.self.table {
		return d.cfg.Locate(int(c.name.Rank))
	}
	d.lock()
	defer d.unlock()
	return c.addrs, nil
}

// serve runs a handshake and then, if that connected a peer, the socket's life.
func (d *Device) serve(conn *control.Conn, handshake func(*control.Conn) (*peer, error)) error {
	defer conn.Close()
	defer context.AfterFunc(d.life, conn.Close)()
	p, err := handshake(conn)
	if p != nil {
		p.listen(conn)
	}
	return err
}

// hello expects the lock held.
func (p *peer) hello(transport netmod.Transport, offer netmod.Address) hello {
	d := p.dev
	return hello{
		Name: d.self.name, Host: d.hostname, PID: os.Getpid(),
		Transport: transport.Name(), Offer: offer.Data, Credit: p.openWindow(),
	}
}

// greet is the caller's handshake.
func (c call) greet(conn *control.Conn) (*peer, error) {
	d := c.dev
	transport, err := d.transportFor(conn, c.name)
	if err != nil {
		return nil, err
	}
	d.lock()
	defer d.unlock()
	if !c.current() {
		return nil, nil
	}
	link, offer, err := transport.NewLink(c.peer)
	if err != nil {
		return nil, err
	}
	ours := c.hello(transport, offer)
	d.unlock()
	var reply hello
	var files []*os.File
	err = conn.SendInTurn(d.life, ours, offer.Files...)
	control.CloseFiles(offer.Files)
	if err == nil {
		files, err = conn.Receive(&reply)
	}
	defer control.CloseFiles(files)
	d.lock()

	switch {
	case !c.current():
	case control.HungUp(err), err == nil && reply.Refusal == refuseBusy:
		err = errCallAgain
	case err != nil:
	case reply.Refusal == refuseParted:
		c.part(c.began, errPeerClosed)
		c.hangUp()
	case reply.Refusal == refuseClosing:
		c.lose(errPeerFinalized, false)
	case reply.Refusal != accepted:
		err = reply.Reason
	default:
		if err = link.Connect(netmod.Address{Data: reply.Offer, Files: files}); err == nil {
			c.adopt(link, conn, transport, &reply)
			c.say(notice{})
			c.comeUp()
			return c.peer, nil
		}
	}
	link.Close()
	return nil, err
}

// answer serves a caller that has proved the secret.
func (d *Device) answer(conn *control.Conn) {
	_ = d.serve(conn, d.welcome) // the caller reports a failed handshake
}

// welcome is the callee's handshake.
func (d *Device) welcome(conn *control.Conn) (*peer, error) {
	var theirs hello
	files, err := conn.Receive(&theirs)
	if err != nil && !shortage.Is(err) {
		return nil, err
	}
	if err == nil {
		err = conn.Shortage()
	}
	var transport netmod.Transport
	if err == nil && theirs.Refusal == accepted {
		transport, err = d.transportFor(conn, theirs.Name)
	}

	d.lock()
	defer d.unlock()
	p, refusal := d.screen(theirs.Name)
	if theirs.Refusal != accepted {
		control.CloseFiles(files)
		// If we are connected, our own call has overtaken the one that it is giving up.
		if p != nil && refusal != refuseBroken && p.phase != connected {
			p.giveUp(theirs.Reason)
		}
		return nil, conn.Send(hello{})
	}
	var offer netmod.Address
	if refusal == accepted && err == nil {
		offer, err = p.linkTo(transport, conn, &theirs, files)
	}
	control.CloseFiles(files)
	switch {
	case refusal != accepted:
		return nil, d.refuseCall(conn, p, refusal)
	case shortage.Open.Again(err):
		return nil, d.refuseCall(conn, p, refuseBusy)
	case err != nil:
		p.giveUp(err)
		return nil, d.refuseCall(conn, p, refuseBroken)
	}

	attempt, ours := p.attempt, p.hello(transport, offer)
	d.unlock()
	err = conn.SendInTurn(d.life, ours, offer.Files...)
	control.CloseFiles(offer.Files)
	if err == nil {
		err = conn.Read(new(notice))
	}
	d.lock()
	switch {
	case p.attempt != attempt:
		return nil, err
	case shortage.Is(err):
		p.conn = nil // which is to outlive the link
		p.giveUp(err)
		return nil, d.refuseCall(conn, p, refuseBroken)
	case err != nil:
		p.hangUp()
		return nil, err
	}
	p.comeUp()
	return p, nil
}

// screen decides whether to take a call. It expects the lock held, as do the rest.
func (d *Device) screen(name av.Name) (*peer, refusal) {
	t := d.tables.Find(name.Job)
	if t != nil && (name.Rank < 0 || int(name.Rank) >= len(t.Entries) || name == d.self.name) {
		return nil, refuseBroken
	}
	var p *peer
	if t != nil {
		p = d.peerOf(t, name.Rank)
	}
	switch {
	case p != nil && p.partedAt == forever:
		return p, refuseBroken
	case p != nil && p.phase == dialing && name.Compare(d.self.name) < 0:
		return p, accepted
	case p != nil && p.phase != idle:
		return p, refuseBusy
	case d.closing:
		return p, refuseClosing
	case t == nil || !t.Held():
		return p, refuseParted
	}
	return p, accepted
}

// refuseCall answers a caller, which is p if it is known.
func (d *Device) refuseCall(conn *control.Conn, p *peer, refusal refusal) error {
	reply := hello{Refusal: refusal}
	switch {
	case refusal != refuseBroken || p == nil:
	case p.unreachable != nil:
		reply.Reason = d.errorForPeer(p.unreachable)
	default:
		reply.Reason = peerError(fmt.Sprintf("refused by rank %d on %s: %v", d.cfg.Rank, d.hostname, p.parted))
	}
	return conn.Send(reply)
}

func (p *peer) linkTo(transport netmod.Transport, conn *control.Conn, theirs *hello, files []*os.File) (netmod.Address, error) {
	if transport.Name() != theirs.Transport {
		return netmod.Address{}, fmt.Errorf("rank %d on %s chose %s, but rank %d on %s chose %s",
			p.dev.cfg.Rank, p.dev.hostname, transport.Name(), theirs.Name.Rank, theirs.Host, theirs.Transport)
	}
	link, offer, err := transport.NewLink(p)
	if err != nil {
		return netmod.Address{}, err
	}
	if err := link.Connect(netmod.Address{Data: theirs.Offer, Files: files}); err != nil {
		link.Close()
		control.CloseFiles(offer.Files)
		return netmod.Address{}, err
	}
	p.attempt++
	p.adopt(link, conn, transport, theirs)
	p.setPhase(answering)
	return offer, nil
}

func (p *peer) adopt(link netmod.Link, conn *control.Conn, transport netmod.Transport, theirs *hello) {
	d := p.dev
	p.connection = connection{
		link: link, conn: conn, maxBody: link.MaxBody(), credit: theirs.Credit,
		needsPoll: d.shm == nil || transport != netmod.Transport(d.shm),
	}
	p.shortcut, _ = link.(netmod.FastPath)
	p.buffered, _ = link.(netmod.Buffered)
	p.pid, p.hostname = theirs.PID, theirs.Host
	shortage.InFlight.Moved() // its offer has come through
	trace.Linked(d.self.name, p.name, transport.Name())
	d.rouse()
}

func (p *peer) comeUp() {
	d := p.dev
	p.setPhase(connected)
	shortage.Open.Moved()
	d.countNeighbour(p, 1)
	if d.closing || !p.table.Held() {
		p.wantGoodbye()
	}
	p.attend()
	d.pollOnce()
}
