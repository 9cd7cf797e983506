package ch4

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// A broken link or a silent host fails operations as a death does, but the peer may live on
// and think the same of this process. Whoever would go on without the peer needs proof that
// it cannot do likewise: its host refuses a call to it, or the launcher has seen it end. The
// launcher also gives up on a host that stays silent, whose ranks then end by themselves.

const (
	// The launcher gives up on a host after 30 s of silence, of which [control.HostTimeout] has passed.
	launcherPatience = 30 * time.Second
	inquiryTime      = 2 * time.Second
	// A refusal comes from the kernel at once. A peer that is out of descriptors says nothing.
	refusalTime = 100 * time.Millisecond
)

// ConfirmDeath takes the error of an operation with a member. It returns nil if the member is
// certain to have died, and otherwise the reason why it has to be reckoned with.
func (c *Comm) ConfirmDeath(member int, failure error) error {
	if !IsGone(failure) || HasLeft(failure) {
		return failure
	}
	d := c.dev
	d.lock()
	t, rank, err := d.tables.Lookup(c.members.Handle(member))
	if err != nil {
		d.unlock()
		return failure
	}
	p := d.peerOf(t, rank)
	inquiry := call{peer: p, secret: control.Secret(t.Secret).For(rank)}
	d.unlock()

	seemsAlive, patience := errors.Is(failure, fault.Transport), launcherPatience
	if seemsAlive {
		patience = refusalTime
	}
	switch ended := inquiry.hasEnded(patience); {
	case !ended && seemsAlive:
		return failure
	case !ended:
		return fault.Transport.Errorf("it cannot be reached, but is not known to have died (%s)", failure.Error())
	case inquiry.launcherKnows() && d.cfg.Finalized(int(rank)):
		return errPeerFinalized
	}
	return nil
}

func (c call) launcherKnows() bool { return c.table == c.dev.self.table && c.dev.cfg.Exited != nil }

func (c call) launcherSawEnd() bool { return c.launcherKnows() && c.dev.cfg.Exited(int(c.name.Rank)) }

// hasEnded waits for as long as the peer's host says nothing and the launcher may yet.
func (c call) hasEnded(limit time.Duration) bool {
	d := c.dev
	patience, cancel := context.WithTimeout(d.life, limit)
	defer cancel()
	for patience.Err() == nil {
		if c.launcherSawEnd() {
			return true
		}
		attempt, stop := context.WithTimeout(patience, inquiryTime)
		conn, err := control.Dial(attempt, c.secret, c.locate)
		refused := errors.Is(err, syscall.ECONNREFUSED)
		silent := !refused && (errors.Is(err, control.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded))
		if err == nil {
			conn.Close()
		} else if silent {
			<-attempt.Done()
		}
		stop()
		if !silent {
			return refused
		}
	}
	return false
}
