package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
)

// A peer can fail in two ways, and both are for good, so that no later message can take the place
// of one that was lost. Every failure ends in Conn.lose.
//
// It is dead (fault.ProcFailed) if its control socket ends without a goodbye, or its address refuses
// a call. The kernel closes that socket with the process, and keeps it open however busy or stopped
// the process is. A link that breaks takes its socket along, so that both sides see a death.
//
// It is unreachable (fault.Transport) if it lives, for all that is known, and no link to it can
// be had: one side is out of descriptors, say, or lacks the other's netmod. Such a peer may be
// waiting for this process, so the side that gives up tells it, on the control socket if there
// is one, and otherwise in call.tellPeer.

// A fate says why a peer is gone for good.
type fate uint8

const (
	left fate = iota // it is not known to have failed
	dead
	unreachable
)

// Dead reports whether the peer is known to have ended, or been cut off, without finalizing.
func (c *Conn) Dead() bool { return c.fate == dead }

// Unreachable reports whether no link to the peer can be had, though it may live.
func (c *Conn) Unreachable() bool { return c.fate == unreachable }

// lose ends the connection for good.
func (c *Conn) lose(fate fate, why error) {
	c.fate = fate
	c.setGone(forever, why)
	c.hangUp()
}

// giveUp declares the peer unreachable.
func (c *Conn) giveUp(cause error) {
	why := shortage.Explain(cause)
	if !errors.Is(why, fault.Transport) {
		why = fault.Transport.Errorf("%w", why)
	}
	c.lose(unreachable, why)
}

// Fail implements [netmod.Sink]. It only closes the control socket, whose reader does the rest.
func (c *Conn) Fail(err error) {
	s := c.socket
	// After our ack the peer may close its end of the link at any moment.
	if s == nil || c.state == Drained || s.broken != nil {
		return
	}
	s.broken = err
	if errors.Is(err, netmod.ErrNoPath) {
		reason := c.manager.ErrorForPeer(err)
		s.broken = reason
		s.send(notice{Unreachable: reason})
	}
	s.close()
}

var errConnectionLost = errors.New("connection lost")

// socketEnded handles the end of the control socket before that of the goodbye.
func (c *Conn) socketEnded(readErr error) {
	s := c.socket
	if control.HungUp(readErr) {
		readErr = errConnectionLost
	}
	cause := cmp.Or(s.broken, readErr)
	c.peer.Drain()
	switch {
	case c.socket != s: // the last packets have completed the goodbye
	case c.state == Drained && c.goodbye.theirs.Final:
		c.hangUp()
	case isRemote(cause):
		c.giveUp(cause)
	default:
		c.lose(dead, fault.ProcFailed.Errorf("%w", cause))
	}
}

// A RemoteError is the text of a failure that both processes know of, and that is not a death.
type RemoteError string

func (e RemoteError) Error() string { return string(e) }

func isRemote(err error) bool { return errors.As(err, new(RemoteError)) }

// ErrorForPeer words a failure in this process for another. It needs no lock.
func (m *Manager) ErrorForPeer(err error) RemoteError {
	if theirs, ok := errors.AsType[RemoteError](err); ok {
		return theirs
	}
	text := shortage.Explain(err).Error()
	text = strings.TrimPrefix(text, fault.Transport.Error()+": ") // the peer adds the class
	return RemoteError(fmt.Sprintf("rank %d on %s: %s", m.cfg.Rank, m.self.process.Host, text))
}

// CheckPath follows the first packet on a [netmod.Buffered] link. A fabric may try for ever to
// connect where there is no route, or too little locked memory. A stopped peer looks the same, and
// is no failure. So if the packet is not transmitted, a ping on the control socket asks whether the
// peer is running, and only its pong starts the time that the link has left.
func (c *Conn) CheckPath() {
	c.unlessTransmitted(tune.PingAfter, func() { c.socket.send(notice{Ping: true}) })
}

func (c *Conn) requirePath() {
	limit := tune.PathTimeout
	c.unlessTransmitted(limit, func() {
		c.Fail(fmt.Errorf("%w in %v: see to the routes, firewalls and ulimit -l, "+
			"or set METHANE_NETMOD to another", netmod.ErrNoPath, limit))
	})
}

// unlessTransmitted calls do after a wait, if the present link has not transmitted a packet by then.
func (c *Conn) unlessTransmitted(wait time.Duration, do func()) {
	link := c.link
	time.AfterFunc(wait, func() {
		c.manager.engine.Lock()
		defer c.manager.engine.Unlock()
		if buffered, ok := link.(netmod.Buffered); ok && c.link == link && buffered.Transmitted() == 0 {
			do()
		}
	})
}

// ConfirmDeath takes the error of an operation with the peer. It returns nil if the peer is
// certain to have died, and otherwise the reason why it must still be reckoned with. It releases
// the lock meanwhile.
//
// A broken link or a silent host fails operations as a death does, but the peer may live on
// and think the same of this process. Whoever would go on without the peer needs proof that
// it cannot do likewise: its host refuses a call to it, or the launcher has seen it end. The
// launcher also gives up on a host that stays silent, whose ranks then end by themselves.
func (c *Conn) ConfirmDeath(failure error) error {
	probe := c.newCall()
	c.manager.engine.Unlock()
	defer c.manager.engine.Lock()
	seemsAlive, limit := errors.Is(failure, fault.Transport), tune.LauncherVerdictTime
	if seemsAlive {
		limit = tune.RefusalTime
	}
	switch ended := probe.hasEnded(limit); {
	case !ended && seemsAlive:
		return failure
	case !ended:
		return fault.Transport.Errorf("it cannot be reached, but is not known to have died (%s)",
			failure.Error())
	case probe.finalized():
		return ErrFinalized
	}
	return nil
}

// hasEnded asks the launcher and the peer's host in turn, until one of them answers or the time is up.
func (c call) hasEnded(limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(c.manager.life, limit)
	defer cancel()
	for ctx.Err() == nil {
		if c.exited() {
			return true
		}
		attempt, stop := context.WithTimeout(ctx, tune.InquiryTime)
		raw, err := c.target.Dial(attempt)
		if err == nil {
			raw.Close()
		}
		refused := errors.Is(err, syscall.ECONNREFUSED)
		silent := errors.Is(err, control.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded)
		if refused || !silent {
			stop()
			return refused
		}
		<-attempt.Done()
		stop()
	}
	return false
}
